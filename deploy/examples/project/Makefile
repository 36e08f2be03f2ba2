include kiln.mk

$(call kiln_add_model,encoder,encoder.onnx,--dim batch=1)
$(call kiln_add_model,head,head.onnx)

app: main.o models/encoder.a models/head.a
	$(CC) $(LDFLAGS) -o $@ $^ -lm

main.o: CPPFLAGS += -Imodels
main.o: models/encoder.h models/head.h
