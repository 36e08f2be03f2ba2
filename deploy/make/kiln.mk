# Rules for models, for GNU Make 4.2 and later.
#
#     $(call kiln_add_model,NAME,MODEL[,FLAGS])
#
# It makes $(KILN_DIR)/NAME.a and NAME.h. Link with -lm.

KILN ?= kiln
KILN_DIR ?= models

kiln_machine := $(shell $(CC) -dumpmachine)
kiln_platform := $(firstword $(subst -, ,$(kiln_machine)))$(findstring -linux,$(kiln_machine))
kiln_targets_x86_64-linux := x86-64,x86-64-v3,x86-64-v4
kiln_targets_aarch64-linux := aarch64
KILN_TARGETS ?= $(or $(kiln_targets_$(kiln_platform)), \
    $(error kiln has no binaries for $(kiln_machine); use kiln compile --emit c))

kiln_differ = $(subst $1,,$2)$(subst $2,,$1)

# kiln leaves an unchanged artifact alone, so a stamp records that it is up to date. The stamp
# holds the command, so that new flags are noticed.
define kiln_rules
kiln_command_$1 := $$(strip $$(KILN) compile $2 -o $(KILN_DIR)/$1.a --emit a --name $1 \
    --target $$(KILN_TARGETS) $$(KILN_OPTIONS) $$3)

$(KILN_DIR)/$1.stamp: $2 $$(if $$(or \
    $$(call kiln_differ,$$(kiln_command_$1),$$(strip $$(file <$(KILN_DIR)/$1.stamp))), \
    $$(filter-out $$(wildcard $(KILN_DIR)/$1.[ah]),$(KILN_DIR)/$1.a $(KILN_DIR)/$1.h)),kiln_force)
	$$(kiln_command_$1) --depfile $(KILN_DIR)/$1.d --depfile-target $$@
	@printf '%s\n' '$$(subst ','\'',$$(kiln_command_$1))' >$$@

$(KILN_DIR)/$1.a $(KILN_DIR)/$1.h: $(KILN_DIR)/$1.stamp ;

-include $(KILN_DIR)/$1.d
endef

# The project's own first rule stays the default goal.
kiln_add_model = $(eval kiln_goal := $(.DEFAULT_GOAL))$(eval $(kiln_rules))$(eval \
    .DEFAULT_GOAL := $(kiln_goal))

.PHONY: kiln_force
