// The fits against errors that NumPy and TensorLy reach on the same tensors.
#include <gtest/gtest.h>

#include "decomp/scheme.h"

namespace rankfold::decomp {
namespace {

constexpr int kTaps = 9;
/// The baselines have four decimals, and kappa has one.
constexpr double kErrorTolerance = 1e-4;
constexpr double kKappaTolerance = 0.05;

/// Knuth's 64-bit linear congruential generator, uniform in [-1, 1).
Matrix draw(int rows, int columns, uint64_t& state) {
  Matrix matrix(rows, columns);
  for (double& value : matrix.values) {
    state = 6364136223846793005U * state + 1442695040888963407U;
    value = static_cast<double>(state >> 11U) * 0x1p-52 - 1;
  }
  return matrix;
}

struct Recipe {
  uint64_t seed = 0;
  int outputs = 0;
  int inputs = 0;
  int terms = 0;
  /// Term r, counted from 1, has the size r^-falloff.
  double falloff = 0;
  double noise = 0;
  /// What the baselines' tensor had.
  double norm = 0;
};

constexpr Recipe kExact{1, 64, 64, 16, 0, 0, 148.426735};
constexpr Recipe kDecay{2, 64, 64, 256, 0.5, 0, 98.1662683};
constexpr Recipe kBig{3, 256, 128, 512, 0.5, 0.05, 279.262178};
constexpr Recipe kNoise{4, 64, 64, 0, 0, 1, 110.829935};

KernelTensor make(const Recipe& recipe) {
  uint64_t state = recipe.seed;
  Matrix a = draw(recipe.outputs, recipe.terms, state);
  const Matrix b = draw(recipe.inputs, recipe.terms, state);
  const Matrix s = draw(kTaps, recipe.terms, state);
  const Matrix z = draw(recipe.outputs * recipe.inputs, kTaps, state);

  Matrix filtered(recipe.outputs * kTaps, recipe.terms);
  for (int row = 0; row < filtered.rows; ++row) {
    for (int r = 0; r < recipe.terms; ++r) {
      filtered.row(row)[r] =
          std::pow(r + 1, -recipe.falloff) * a.row(row / kTaps)[r] * s.row(row % kTaps)[r];
    }
  }
  KernelTensor kernel{kTaps, product(filtered.view(), b.transposed())};
  for (int row = 0; row < filtered.rows; ++row) {
    for (int c = 0; c < recipe.inputs; ++c) {
      kernel.matrix.row(row)[c] +=
          recipe.noise * z.row(row / kTaps * recipe.inputs + c)[row % kTaps];
    }
  }
  EXPECT_NEAR(std::sqrt(kernel.squared_norm()), recipe.norm, 1e-6);
  return kernel;
}

/// Has rank 3, and no best approximation of rank 2.
KernelTensor border() {
  constexpr int kSide = 16;
  uint64_t state = 5;
  const Matrix a = draw(kSide, 2, state);
  const Matrix b = draw(kSide, 2, state);
  const Matrix s = draw(kTaps, 2, state);
  KernelTensor kernel{kTaps, Matrix(kSide * kTaps, kSide)};
  for (int row = 0; row < kernel.matrix.rows; ++row) {
    const double* x = a.row(row / kTaps);
    const double* z = s.row(row % kTaps);
    for (int c = 0; c < kSide; ++c) {
      const double* y = b.row(c);
      kernel.matrix.row(row)[c] = x[1] * y[0] * z[0] + x[0] * y[1] * z[0] + x[0] * y[0] * z[1];
    }
  }
  EXPECT_NEAR(std::sqrt(kernel.squared_norm()), 17.5093357, 1e-6);
  return kernel;
}

TEST(CpAstrid, ReachesTheBaselines) {
  const struct {
    KernelTensor kernel;
    int rank;
    double error, kappa;
  } cases[] = {{make(kExact), 16, 0.0102, 1.0},
               {make(kDecay), 64, 0.3655, 0.9},
               {make(kBig), 100, 0.4433, 0.9},
               {make(kNoise), 64, 0.7457, 1.9},
               {border(), 2, 0.0641, 1.4}};
  for (const auto& expected : cases) {
    const Fit fit = kCpAstrid.fit(expected.kernel, {expected.rank}, {.most_iterations = 100});
    EXPECT_NEAR(fit.relative_error, expected.error, kErrorTolerance);
    EXPECT_NEAR(fit.kappa, expected.kappa, kKappaTolerance) << expected.error;
  }
}

TEST(CpAstrid, WithoutItsPenaltyIsExactOrDiverges) {
  const FitSettings plain{.most_iterations = 5000, .least_progress = 0, .term_penalty = 0};
  EXPECT_LT(kCpAstrid.fit(make(kExact), {16}, plain).relative_error, 1e-5);
  EXPECT_NEAR(kCpAstrid.fit(border(), {2}, plain).kappa, 22, 0.5);
}

TEST(CpAstrid, StartsFromOrthogonalTermsThatAreExactAtFullRank) {
  uint64_t state = 6;
  for (const auto& [outputs, inputs] : {std::pair{5, 12}, {12, 5}}) {
    const KernelTensor kernel{kTaps, draw(outputs * kTaps, inputs, state)};
    EXPECT_NEAR(kCpAstrid.fit(kernel, {20}, {.most_iterations = 0}).kappa, 1, 1e-12);
    EXPECT_LT(kCpAstrid.fit(kernel, {kTaps * 5}, {.most_iterations = 0}).relative_error, 1e-6);
  }
}

TEST(CpAstrid, GivesEachFactorAnEqualShareOfATerm) {
  const Fit fit = kCpAstrid.fit(make(kDecay), {8}, {.most_iterations = 3});
  const Matrix b = product(fit.weights[0].view(), fit.weights[0].transposed());
  const Matrix s = product(fit.weights[1].view(), fit.weights[1].transposed());
  const Matrix a = product(fit.weights[2].transposed(), fit.weights[2].view());
  for (int r = 0; r < 8; ++r) {
    EXPECT_NEAR(b.row(r)[r], a.row(r)[r], 1e-9);
    EXPECT_NEAR(s.row(r)[r], a.row(r)[r], 1e-9);
  }
}

TEST(Tucker2, ReachesTheBaselines) {
  const struct {
    Recipe recipe;
    int rank;
    double spectral_error, error;
  } cases[] = {{kExact, 16, 0, 0},
               {kDecay, 32, 0.4098, 0.4044},
               {kBig, 64, 0.4774, 0.4703},
               {kNoise, 32, 0.7546, 0.7309}};
  for (const auto& expected : cases) {
    const KernelTensor kernel = make(expected.recipe);
    const Ranks ranks(2, expected.rank);
    EXPECT_NEAR(kTucker2.fit(kernel, ranks, {.most_iterations = 0}).relative_error,
                expected.spectral_error, kErrorTolerance);
    EXPECT_NEAR(kTucker2.fit(kernel, ranks, {}).relative_error, expected.error, kErrorTolerance);
  }
}

}  // namespace
}  // namespace rankfold::decomp
