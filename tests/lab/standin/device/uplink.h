// The PCIe link between a host's memory and its GPUs.
#pragma once
#include <string>

namespace standin {

// The modelled time of a copy that would take `secondsAlone` on a link of its own.
// With STANDIN_SHARED_UPLINK=1 the call lasts that long in real time too, so that copies meet as they would.
double crossUplink(const std::string& gpu, double secondsAlone);

}  // namespace standin
