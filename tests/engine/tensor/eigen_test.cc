#include "strain/tensor/eigen.h"

#include <gtest/gtest.h>

#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

TEST(EigenSharing, AMapFollowsATensorsStridesAndItsWritesCount) {
  const Tensor whole = counting({3, 3});
  const Tensor part = transpose(slice(whole, 0, 1), 0, 1);
  EXPECT_EQ(as_eigen<float>(part).rows(), 3);
  EXPECT_EQ(as_eigen<float>(part)(2, 0), 5);
  const std::uint64_t before = whole.version();
  as_mutable_eigen<float>(part).col(1).setZero();
  EXPECT_EQ(show(whole), "f32 [3,3] 0 1 2 3 4 5 0 0 0");
  EXPECT_GT(whole.version(), before);
}

TEST(EigenSharing, ATensorFollowsABlocksStrides) {
  Eigen::MatrixXd matrix = Eigen::MatrixXd::Zero(3, 3);
  auto corner = matrix.bottomRightCorner(2, 2);
  copy_(from_eigen(corner), counting({2, 2}));
  EXPECT_EQ(matrix(1, 2), 1);
  EXPECT_EQ(show(from_eigen(matrix)), "f64 [3,3] 0 0 0 0 0 1 0 2 3");
  Eigen::MatrixXf empty(0, 2);
  EXPECT_EQ(show(from_eigen(empty)), "f32 [0,2]");
}

TEST(EigenSharing, RefusesWhatAMapCannotStandFor) {
  const Tensor vector = ones(2);
  const Tensor repeated = expand(vector, {2, 2});
  const Tensor remote = ones({2, 2}, kF32, Device::simulated());
  EXPECT_REFUSED(ShapeError, as_eigen<float>(vector), "a matrix");
  EXPECT_REFUSED(DTypeError, as_eigen<double>(repeated), "another type");
  EXPECT_REFUSED(LayoutError, as_mutable_eigen<float>(repeated), "overlaps itself");
  EXPECT_REFUSED(DeviceError, as_eigen<float>(remote), "not on the CPU");
}

}  // namespace
}  // namespace strain
