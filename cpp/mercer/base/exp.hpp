// The one exponential, and the tanh built from it. Arguments that underflow cost no extra time and
// give a true zero.
#pragma once

#include <array>
#include <numbers>

#include "mercer/base/simd.hpp"

namespace mercer::simd {
namespace detail {

// Chebyshev fits of (2^r - 1) / r on [-1/2, 1/2], highest power first. They leave 2^r with a
// relative error of 7e-16 and 3e-7.
template <class T>
constexpr auto exp2_coefficients() {
  if constexpr (sizeof(T) == sizeof(double)) {
    return std::array{7.070977866508138e-09,  1.0205905413765595e-07, 1.3215451633221434e-06,
                      1.5252672924850737e-05, 0.00015403530424776529, 0.0013333558200794592,
                      0.009618129107618665,   0.05550410866465167,    0.24022650695910075,
                      0.6931471805599462};
  } else {
    return std::array{0.00133813025F, 0.00966636852F, 0.0555038101F, 0.24022349F, 0.693147181F};
  }
}

// 2^r - 1, for |r| <= 1/2.
template <class V>
[[gnu::always_inline]] inline V exp2m1_near_zero(V r) {
  constexpr auto kCoefficients = exp2_coefficients<Scalar<V>>();
  V sum = broadcast(kCoefficients[0]);
#pragma GCC unroll 16
  for (std::size_t i = 1; i < kCoefficients.size(); ++i) sum = sum * r + kCoefficients[i];
  return sum * r;
}

template <class V>
struct PowerOfTwo {
  V whole;     // 2^round(x)
  V fraction;  // x - round(x)
};

// For x within the exponents of normal numbers.
template <class V>
[[gnu::always_inline]] inline PowerOfTwo<V> split_power(V x) {
  using Limits = std::numeric_limits<Scalar<V>>;
  // Adding this rounds x to an integer and leaves the biased exponent in the lowest bits.
  constexpr Scalar<V> kRounder = 1.5 / Limits::epsilon() + (Limits::max_exponent - 1);
  using Bits = Vector<std::make_unsigned_t<Scalar<Mask<V>>>>;
  const V rounded = x + kRounder;
  return {std::bit_cast<V>(std::bit_cast<Bits>(rounded) << (Limits::digits - 1)),
          x - (rounded - kRounder)};
}

}  // namespace detail

// 2^x, for x below the overflow threshold. NaN gives zero, as an overflowed distance should.
template <class V>
[[gnu::always_inline]] inline V exp2(V x) {
  constexpr Scalar<V> kLowest = std::numeric_limits<Scalar<V>>::min_exponent;
#ifdef __AVX512F__
  if constexpr (sizeof(Scalar<V>) == sizeof(double)) {
    // 2^x = 2^(k/16) 2^r with |r| <= 1/32. One shuffle looks up the first factor, which halves
    // the polynomial. The relative error is 1e-14.
    constexpr double kRounder = 0x1.8p48;
    constexpr V kLow{1.0,
                     1.0442737824274138,
                     1.0905077326652577,
                     1.1387886347566916,
                     1.189207115002721,
                     1.241857812073484,
                     1.2968395546510096,
                     1.3542555469368927};
    constexpr V kHigh{1.4142135623730951, 1.4768261459394993, 1.5422108254079407,
                      1.6104903319492543, 1.681792830507429,  1.7562521603732995,
                      1.8340080864093424, 1.9152065613971474};
    const V rounded = x + kRounder;
    const V sixteenths = rounded - kRounder;
    const V r = x - sixteenths;
    const V power = _mm512_permutex2var_pd(kLow, std::bit_cast<__m512i>(rounded), kHigh);
    const V series =
        (((0.0013333744338239965 * r + 0.009618317140580765) * r + 0.05550410866027587) * r +
         0.24022650691319414) *
            r +
        0.6931471805599453;
    return _mm512_maskz_scalef_pd(_mm512_cmp_pd_mask(x, broadcast(kLowest), _CMP_GT_OQ),
                                  series * (power * r) + power, sixteenths);
  } else {
    const V r = _mm512_reduce_ps(x, _MM_FROUND_NO_EXC);
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, broadcast(kLowest), _CMP_GT_OQ),
                                  detail::exp2m1_near_zero(r) + 1, x - r);
  }
#else
  const auto [whole, r] = detail::split_power(max(x, broadcast(kLowest)));
  return x > kLowest ? (detail::exp2m1_near_zero(r) + 1) * whole : V{};
#endif
}

template <class V>
[[gnu::always_inline]] inline V exp(V x) {
  return exp2(x * std::numbers::log2e_v<Scalar<V>>);
}

// tanh |x| = -m / (2 + m), with m = exp(-2 |x|) - 1 formed without cancellation near zero.
template <class V>
[[gnu::always_inline]] inline V tanh(V x) {
  using T = Scalar<V>;
  const V power = max(broadcast(T{-64}), abs(x) * (-2 * std::numbers::log2e_v<T>));
  const auto [whole, r] = detail::split_power(power);
  const V m = detail::exp2m1_near_zero(r) * whole + (whole - 1);
  const V negative = m / (m + 2);
  return x < 0 ? negative : 0 - negative;
}

}  // namespace mercer::simd
