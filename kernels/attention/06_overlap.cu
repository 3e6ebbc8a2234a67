// Rung 6: a consumer starts this step's scores and the last step's output together, and waits only
// for the scores. The tensor cores then work on the output while it computes the softmax.
#include "consumer.cuh"

// A consumer's steps through the job's keys from `begin` on. It keeps the last stage of values.
template <typename Block, typename Consumer>
__device__ void attend_overlapped(Block& block, Consumer& consumer, Job job, int begin,
                                  unsigned& step) {
  consumer.start_scores(block.keys.acquire(step));
  consumer.await_scores();
  block.keys.release(step++);
  consumer.weigh(job, begin);
  consumer.round_weights();

  for (int key = begin + Block::BN; key < job.end; key += Block::BN, ++step) {
    consumer.start_scores(block.keys.acquire(step));
    consumer.start_output(block.values.acquire(step - 1));

    consumer.await_scores(/* but_not_output: */ true);
    block.keys.release(step);
    consumer.weigh(job, key);

    block.values.acquire(step - 1);  // returns at once, but stops ptxas hoisting the next line
    consumer.await_output();
    block.values.release(step - 1);
    consumer.fade_output();
    consumer.round_weights();
  }

  consumer.start_output(block.values.acquire(step - 1));
  consumer.await_output();
}

template <typename Block, typename Consumer = Consumer<Block>>
__global__ void __launch_bounds__(Block::kThreads, 1)
    attention_overlap(const __grid_constant__ HopperAttention problem) {
  Block& block = dynamic_shared<Block>();
  block.init();
  const Job job = problem.job_of_block<Block::BM>();
  unsigned step = 0;

  if (Block::is_producer()) {
    if (Block::become_producer()) block.produce(problem, job, 0, step);
  } else {
    Block::become_consumer();
    Consumer consumer{block, problem};
    consumer.take_queries(0);
    attend_overlapped(block, consumer, job, 0, step);
    consumer.store(job);
    consumer.drain();
  }
}
