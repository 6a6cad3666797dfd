// Streams, and CUDA's calls on them. Graph capture is never on.
#include "streams.h"

#include <set>
#include <thread>

// Here and elsewhere, shared state is never destroyed, because other threads still use it while the process exits.
static auto& defaultStream = *new CUstream_st;
static auto& streamsMutex = *new std::mutex;
static auto& streams = *new std::set<CUstream_st*>{&defaultStream};

void CUstream_st::enqueue(Work work) {
  std::lock_guard lock(mutex_);
  queue_.push_back(std::move(work));
  if (!serving_) std::thread(&CUstream_st::serve, this).detach();
  serving_ = true;
  changed_.notify_all();
}

void CUstream_st::runOrEnqueue(Work work) {
  if (idle()) {
    work();
  } else {
    enqueue(std::move(work));
  }
}

bool CUstream_st::idle() {
  std::lock_guard lock(mutex_);
  return queue_.empty();
}

void CUstream_st::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return queue_.empty(); });
}

void CUstream_st::close() {
  std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void CUstream_st::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closed_ || !queue_.empty(); });
    if (queue_.empty()) return;
    Work& work = queue_.front();
    lock.unlock();
    work();
    lock.lock();
    queue_.pop_front();
    if (queue_.empty()) changed_.notify_all();
  }
}

CUstream_st& standin::streamOf(cudaStream_t handle) {
  bool isDefault = !handle || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
  return isDefault ? defaultStream : *handle;
}

using standin::streamOf;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  std::lock_guard lock(streamsMutex);
  *stream = new CUstream_st;
  streams.insert(*stream);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  stream->close();
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  streamOf(stream).drain();
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  std::unique_lock lock(streamsMutex);
  auto all = streams;
  lock.unlock();
  for (auto stream : all) {
    stream->drain();
  }
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return streamOf(stream).idle() ? cudaSuccess : cudaErrorNotReady; }

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  *id = uintptr_t(stream);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t, int* priority) {
  *priority = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long*,
                                     cudaGraph_t*, const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t*) {
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }
