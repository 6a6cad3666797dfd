/* A SPANK plugin that stands in for ConstrainDevices=yes, because cgroups are the whole machine's.
 *
 * Slurm says in CUDA_VISIBLE_DEVICES which GPUs a task has, and leaves it unset for none. The task gets a mount
 * namespace in which the other GPUs' files are read-only, so that access() and open() refuse even root, as under a
 * device cgroup. Its GPUs are then numbered from 0, as Slurm numbers them under one.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

extern int spank_getenv(void *task, const char *name, char *value, int size);
extern int spank_setenv(void *task, const char *name, const char *value, int overwrite);

const char plugin_name[] = "constrain_devices";
const char plugin_type[] = "spank";
const unsigned int plugin_version = SLURM_VERSION;
const unsigned int spank_plugin_version = 1;

static int deny(const char *path) {
  return mount(path, path, NULL, MS_BIND, NULL) || mount(NULL, path, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY, NULL);
}

/* The one argument is the lab's folder. A host has at most ten GPUs, so each number is one digit. */
int slurm_spank_task_init(void *task, int count, char **arguments) {
  char host[64], given[64] = "", renumbered[64] = "", path[512];
  gethostname(host, sizeof host);
  spank_getenv(task, "CUDA_VISIBLE_DEVICES", given, sizeof given);
  if (unshare(CLONE_NEWNS)) return -1;
  for (int gpu = 0, allowed = 0; gpu < 10; gpu++) {
    snprintf(path, sizeof path, "%s/%s/hardware/dev/nvidia%d", arguments[0], host, gpu);
    if (strchr(given, '0' + gpu)) {
      sprintf(renumbered + strlen(renumbered), ",%d", allowed++);
    } else if (access(path, F_OK) == 0 && deny(path)) {
      return -1;
    }
  }
  return *renumbered ? spank_setenv(task, "CUDA_VISIBLE_DEVICES", renumbered + 1, 1) : 0;
}
