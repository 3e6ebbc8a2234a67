// Rung 8: a block stays on its SM and takes job after job (see job_schedule.cuh). The producer runs
// ahead into the next job, so its queries and first keys are there when the consumers want them.
#include "07_ping_pong.cu"
#include "core/dependent_launch.cuh"
#include "job_schedule.cuh"

template <typename Block, typename Consumer = Consumer<Block>>
__global__ void __launch_bounds__(Block::kThreads, 1)
    attention_persistent(const __grid_constant__ HopperAttention problem) {
  Block& block = dynamic_shared<Block>();
  let_next_kernel_start();
  block.init();
  const JobSchedule<Block::BM> jobs{problem};
  unsigned step = 0;
  wait_for_previous_kernel();

  if (Block::is_producer()) {
    if (!Block::become_producer()) return;
    for (unsigned round = 0; jobs.has(round); ++round)
      block.produce(problem, jobs[round], round, step);
  } else {
    Block::become_consumer();
    Consumer consumer{block, problem};
    const Turns<Block::kConsumers> turns(consumer.warp / 4);
    for (unsigned round = 0; jobs.has(round); ++round) {
      const Job job = jobs[round];
      consumer.take_queries(round);
      attend_in_turns(block, consumer, turns, job, 0, step);
      block.values.release(step - 1);
      consumer.store(job);
    }
    consumer.drain();
  }
}
