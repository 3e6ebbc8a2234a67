// Rung 7's loop, over one split of the keys (see split.cuh). A tile's rows come from several heads,
// so the consumers fetch their own queries.
#include "07_ping_pong.cu"
#include "core/dependent_launch.cuh"
#include "split.cuh"

template <typename T, int D, int BM, int BN, int kStages>
struct SplitBlock : Block<T, D, BM, BN, kStages, 1> {
  using Problem = Split<T, BM, BN>;
};

template <typename Block>
__global__ void __launch_bounds__(Block::kThreads, 1)
    attention_split_wgmma(const __grid_constant__ TensorMap k, const __grid_constant__ TensorMap v,
                          const __grid_constant__ SplitAttention<typename Block::T> problem) {
  Block& block = dynamic_shared<Block>();
  let_next_kernel_start();
  block.init();
  const typename Block::Problem split(problem);
  // A split without keys still takes one, masked, step.
  const Job job = {split.batch, split.kv_head, split.first, max(split.end, split.begin + 1)};
  unsigned step = 0;
  wait_for_previous_kernel();

  if (Block::is_producer()) {
    if (!Block::become_producer()) return;
    for (int key = split.begin; key < job.end; key += Block::BN, ++step) {
      block.keys.fill(step, [&](typename Block::Keys& tile, Mbarrier& full) {
        tile.load(k, job.batch, job.head, key, full);
      });
      block.values.fill(step, [&](typename Block::Keys& tile, Mbarrier& full) {
        tile.load(v, job.batch, job.head, key, full);
      });
    }
  } else {
    Block::become_consumer();
    Consumer<Block> consumer{block, split};
    const Turns<Block::kConsumers> turns(consumer.warp / 4);
    split.template copy_queries<16, Block::D>(block.queries.stages[0], 16 * consumer.warp);
    cp_async_wait<0>();
    fence_async_proxy();
    NamedBarrier<Block::kConsumers * kWarpgroupSize>{Block::kConsumers + 1}.arrive_and_wait();

    attend_in_turns(block, consumer, turns, job, split.begin, step);
    split.store(consumer.out, consumer.softmax, 16 * consumer.warp);
  }
}
