// A stream is a thread with a queue. It must be a thread, as NCCL posts a kernel's network work after the launch.
#pragma once
#include <cuda_runtime_api.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

struct CUstream_st {
  using Work = std::function<void()>;

  void enqueue(Work work);
  // For work that waits for nobody: on an idle stream the caller does it, which saves waking a thread.
  void runOrEnqueue(Work work);
  bool idle();
  void drain();
  // Its thread ends once the queue is empty.
  void close();

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Work> queue_;  // work stays in it until it is done
  bool serving_ = false;
  bool closed_ = false;
};

namespace standin {

// Resolves the handles that mean the default stream, which all devices share.
CUstream_st& streamOf(cudaStream_t handle);

}  // namespace standin
