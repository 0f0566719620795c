#include <gmock/gmock.h>

#include "fuzz/campaign/totals.h"
#include "fuzz/ops/table.h"
#include "fuzz/worker/programs/status_rows.h"

namespace strain::fuzz {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Status, CountsByNameAfterManyNewOpsAndDTypes) {
  const auto status = std::make_unique<Status>();
  for (int k = 0; k < 300; ++k) status->ops.index_of("new" + std::to_string(k));
  for (int k = 0; k < 20; ++k) status->dtypes.index_of("float8_e4m3fnuz_" + std::to_string(k));
  status->ops["new299"].ran.add(2);
  status->ops["new299"].dtypes[19].add(2);
  const StatusRows rows(*status);
  rows.of(*find_op("neg")).ran.add();
  rows.of(*find_op("neg")).dtypes[rows.column_of(DType::i64)].add();

  const Totals totals = totals_of(*status, {});
  ASSERT_EQ(totals.ops.size(), 2);
  EXPECT_EQ(totals.ops[0].op, "new299");
  EXPECT_EQ(totals.ops[0].dtypes.at("float8_e4m3fnuz_19"), 2);
  EXPECT_EQ(totals.ops[1].op, "neg");
  EXPECT_EQ(totals.ops[1].dtypes.at("i64"), 1);
}

TEST(Status, RefusesANameThatItHasNoRoomFor) {
  const auto status = std::make_unique<Status>();
  EXPECT_THROW(status->dtypes.index_of(std::string(100, 'x')), std::length_error);
  for (std::size_t k = 0; k < Status::kMostDTypes; ++k) status->dtypes.index_of(std::to_string(k));
  EXPECT_THROW(status->dtypes.index_of("f32"), std::length_error);
}

TEST(Status, SteersByTheNamesThatTheWorkerKnows) {
  const auto status = std::make_unique<Status>();
  StatusRows rows(*status);
  EXPECT_THAT(rows.triggers_of(*find_op("sum")), IsEmpty());
  for (const char* trigger : {"new\nNaN", "sum\nNaN\nnew=", "sum\nNaN\nkeepdim="})
    status->triggers.index_of(trigger);
  const Op& sum = *find_op("sum");
  ASSERT_EQ(rows.triggers_of(sum).size(), 1);
  EXPECT_THAT(names_of(rows.triggers_of(sum)[0], sum), ElementsAre("NaN", "keepdim="));
}

}  // namespace
}  // namespace strain::fuzz
