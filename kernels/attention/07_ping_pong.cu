// Rung 7: the consumers take turns to start their products, so that one's softmax always falls
// beside another's products.
#include "consumer.cuh"
#include "turns.cuh"

// A consumer's steps through the job's keys from `begin` on. It keeps the last stage of values.
template <typename Block, typename Consumer, typename Turns>
__device__ void attend_in_turns(Block& block, Consumer& consumer, const Turns& turns, Job job,
                                int begin, unsigned& step) {
  turns.take();
  consumer.start_scores(block.keys.acquire(step));
  turns.pass();
  consumer.await_scores();
  block.keys.release(step++);
  consumer.weigh(job, begin);
  consumer.round_weights();

  for (int key = begin + Block::BN; key < job.end; key += Block::BN, ++step) {
    turns.take();
    consumer.start_scores(block.keys.acquire(step));
    consumer.start_output(block.values.acquire(step - 1));
    turns.pass();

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
    attention_ping_pong(const __grid_constant__ HopperAttention problem) {
  Block& block = dynamic_shared<Block>();
  block.init();
  const Job job = problem.job_of_block<Block::BM>();
  unsigned step = 0;

  if (Block::is_producer()) {
    if (Block::become_producer()) block.produce(problem, job, 0, step);
  } else {
    Block::become_consumer();
    Consumer consumer{block, problem};
    const Turns<Block::kConsumers> turns(consumer.warp / 4);
    consumer.take_queries(0);
    attend_in_turns(block, consumer, turns, job, 0, step);
    consumer.store(job);
    consumer.drain();
  }
}
