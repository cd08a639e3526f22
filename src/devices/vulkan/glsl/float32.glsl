
// What math.glsl needs to know to define its functions for float.
#define real float
#define bits_t uint
#define FRACTION_BITS 23
#define EXPONENT_BIAS 127
#define to_bits floatBitsToUint
#define from_bits uintBitsToFloat
#define TERMS(for_float, for_double) for_float

float reciprocal(float x) { return 1.0 / x; }
float softmax_exp(float x) { return exp(x); }

// e to the power of r, for |r| <= 1.
float exp_reduced(float r) { return exp(r); }

// Least-squares fits at Chebyshev nodes: of erf(x) / x in x * x up to 1, and of log2(erfc(x)) from there to 4.
float op_erf(float x) {
  const float z = x * x;
  float near = 7.88250400e-05;
  near = near * z - 8.01886315e-04;
  near = near * z + 5.18931355e-03;
  near = near * z - 2.68543307e-02;
  near = near * z + 1.12835974e-01;
  near = near * z - 3.76126260e-01;
  near = near * z + 1.12837917;
  const float a = min(abs(x), 4.0);
  float far = 2.21136288e-04;
  far = far * a - 3.79179372e-03;
  far = far * a + 2.96954773e-02;
  far = far * a - 1.45042077e-01;
  far = far * a - 9.24834907e-01;
  far = far * a - 1.62357605;
  far = 1.0 - exp2(far * a - 1.08849828e-03);
  return z > 1.0 ? (x < 0.0 ? -far : far) : near * x;
}

// The binary digits of 1 / (2 pi), after two words of zeros.
const uint kTurnsPerRadian[] = uint[](
    0u, 0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau, 0xf7aef158u
#if HAS_FLOAT64
    , 0x6dc91b8eu, 0x909374b8u, 0x01924bbau, 0x82746487u, 0x3f877ac7u, 0x2c4a69cfu, 0xba208d7du, 0x4baed121u,
    0x3a671c09u, 0xad17df90u, 0x4e64758eu, 0x60d4ce7du, 0x272117e2u, 0xef7e4a0eu, 0xc7fe25ffu, 0xf7816603u,
    0xfbcbc462u, 0xd6829b47u, 0xdb4d9fb3u, 0xc9f2c26du, 0xd3d18fd9u, 0xa797fa8bu, 0x5d49eeb1u, 0xfaf97c5eu,
    0xcf41ce7du, 0xe294a4bau, 0x9afed7ecu, 0x47e35742u
#endif
);

// The fractional part of (mantissa * 2^exponent) / (2 pi), in units of 2^-64, for an exponent from -64 up.
u64 fraction_of_turn(u64 mantissa, int exponent) {
  const int first = (exponent + 64) >> 5;
  u64 words[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    const u64 pair = packUint2x32(uvec2(kTurnsPerRadian[first + i + 1], kTurnsPerRadian[first + i]));
    words[i] = pair << (exponent & 31) >> 32;
  }
  const u64 high = mantissa >> 32;
  const u64 low = u64(uint(mantissa));
  return mantissa * (words[0] << 32 | words[1]) + high * words[2] + (low * words[2] >> 32) + (high * words[3] >> 32);
}

#define HAS_FLOAT_DIVISION
#define PI real(3.14159265358979323846LF)
#define LN2 real(0.69314718055994530942LF)
#define LOG2_E real(1.44269504088896340736LF)
// The upper part has so few bits that its product with any exponent is exact.
#define LN2_UPPER real(0.693359375)
#define LN2_LOWER real(-2.12194440054690582768e-4LF)

#define SIGN_BIT (bits_t(1) << (FRACTION_BITS + TERMS(8, 11)))
#define FRACTION_MASK ((bits_t(1) << FRACTION_BITS) - bits_t(1))
#define INFINITY from_bits(SIGN_BIT - bits_t(1) - FRACTION_MASK)
#define NOT_A_NUMBER from_bits(SIGN_BIT - bits_t(1))
