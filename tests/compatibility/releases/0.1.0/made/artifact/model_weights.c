/* The weights of the model 'model', in the order that its kernels read them. To put them in
 * a section of their own, define MODEL_WEIGHTS_SECTION as its name in quotes. */
#include <math.h>
#include <stdint.h>

#define KILN_ALIGNMENT 64
#if defined(MODEL_WEIGHTS_SECTION)
#define KILN_PLACED __attribute__((aligned(KILN_ALIGNMENT), section(MODEL_WEIGHTS_SECTION)))
#elif defined(__GNUC__)
#define KILN_PLACED __attribute__((aligned(KILN_ALIGNMENT)))
#else
#define KILN_PLACED
#endif

/* float[4] */
extern const union model_weight_0 { float elements[4]; } model_weight_0;
KILN_PLACED const union model_weight_0 model_weight_0 = {{
    1.0f, 0.5f, -2.0f, 3.0f,
}};

/* bool[1,4,2] */
extern const union model_weight_1 { uint8_t elements[8]; } model_weight_1;
KILN_PLACED const union model_weight_1 model_weight_1 = {{
    1, 0, 1, 1, 1, 1, 1, 1,
}};

/* float[1,1,2] */
extern const union model_weight_2 { float elements[2]; } model_weight_2;
KILN_PLACED const union model_weight_2 model_weight_2 = {{
    1.0f, -0.5f,
}};

/* int64[1,4] */
extern const union model_weight_3 { int64_t elements[4]; } model_weight_3;
KILN_PLACED const union model_weight_3 model_weight_3 = {{
    3, 0, 2, 1,
}};

/* bool[1,4,4] */
extern const union model_weight_4 { uint8_t elements[16]; } model_weight_4;
KILN_PLACED const union model_weight_4 model_weight_4 = {{
    1, 0, 0, 0, 1, 1, 0, 0,
    1, 1, 1, 0, 1, 1, 1, 1,
}};
