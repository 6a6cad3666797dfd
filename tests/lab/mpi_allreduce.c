// An all-reduce over MPI that prints its result in the columns of nccl-tests.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST = 1 << 20, REPEATS = 3 };

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  float *ones = malloc(MOST * sizeof(float)), *sums = malloc(MOST * sizeof(float));
  for (int i = 0; i < MOST; i++) ones[i] = 1;
  if (rank == 0) puts("# size count type redop root time algbw busbw #wrong");
  for (int count = MOST / 4; count <= MOST; count *= 4) {
    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (int i = 0; i < REPEATS; i++) MPI_Allreduce(ones, sums, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = (MPI_Wtime() - started) / REPEATS, algbw = 4e-9 * count / seconds;
    if (rank == 0)
      printf("%d %d float sum -1 %.1f %.6f %.6f %d\n", 4 * count, count, 1e6 * seconds, algbw,
             algbw * 2 * (ranks - 1) / ranks, sums[count - 1] != ranks);
  }
  return MPI_Finalize();
}
