// CUDA events. Each record makes a new mark, so those who wait for an earlier one are not affected.
#include <future>

#include "clock.h"
#include "gpus.h"
#include "streams.h"

using namespace standin;
using Mark = std::shared_future<Moment>;  // not valid before the first record

struct CUevent_st {
  Mark mark() {
    std::lock_guard lock(mutex_);
    return mark_;
  }

  void set(Mark mark) {
    std::lock_guard lock(mutex_);
    mark_ = mark;
  }

 private:
  std::mutex mutex_;
  Mark mark_;
};

static bool pending(const Mark& mark) {
  return mark.valid() && mark.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  auto reached = std::make_shared<std::promise<Moment>>();
  event->set(reached->get_future());
  streamOf(stream).runOrEnqueue([reached] { reached->set_value(now()); });
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return pending(event->mark()) ? cudaErrorNotReady : cudaSuccess; }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  Mark mark = event->mark();
  if (pending(mark)) mark.wait();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  Mark mark = event->mark();
  if (pending(mark)) streamOf(stream).enqueue([mark] { mark.wait(); });
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t startEvent, cudaEvent_t endEvent) {
  Mark first = startEvent->mark(), last = endEvent->mark();
  if (!first.valid() || !last.valid()) return fail(cudaErrorInvalidResourceHandle);
  if (pending(first) || pending(last)) return cudaErrorNotReady;
  *milliseconds = 1000 * secondsBetween(first.get(), last.get());
  return cudaSuccess;
}
