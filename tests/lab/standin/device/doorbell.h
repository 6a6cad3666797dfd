// Cheap waiting for the threads that would spin on a real host, where each has a core of its own.
#pragma once

namespace standin {

// Says that something has happened in this process that another thread may be waiting for.
void ring();

// Returns once the bell has rung since this thread's last rest. Other processes and sockets ring no bell,
// so it also returns after a pause, which grows with the silence.
void rest();

}  // namespace standin
