// See doorbell.h.
#include "doorbell.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace standin {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr Clock::duration kShortestPause = 100us;
constexpr Clock::duration kLongestPause = 4ms;
constexpr int kSilencePerPause = 2;

auto& mutex = *new std::mutex;
auto& bell = *new std::condition_variable;
Clock::time_point lastRung;
thread_local Clock::time_point lastHeard;

}  // namespace

void ring() {
  std::unique_lock lock(mutex);
  lastRung = Clock::now();
  lock.unlock();
  bell.notify_all();
}

void rest() {
  std::unique_lock lock(mutex);
  auto pause = std::clamp((Clock::now() - lastRung) / kSilencePerPause, kShortestPause, kLongestPause);
  bell.wait_for(lock, pause, [] { return lastRung != lastHeard; });
  lastHeard = lastRung;
}

}  // namespace standin
