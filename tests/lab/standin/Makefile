# Builds DIR/venv, whose python has the CUDA build of torch, and NCCL's host code on a stand-in device.
# See docs/nccl-lab.md.
DIR ?= ../../../.cache/nccl
PYTHON ?= python3
override DIR := $(abspath $(DIR))

VENV := $(DIR)/venv
SITE := $(VENV)/lib/$(shell $(PYTHON) -c 'import sys; print("python%d.%d" % sys.version_info[:2])')/site-packages
TOOLKIT := $(SITE)/nvidia/cu13
NCCL := $(DIR)/host
OBJ := $(DIR)/objects
LIB := $(VENV)/standin

MAKEFLAGS += --jobs=$(shell nproc)
.DELETE_ON_ERROR:

objects = $(patsubst %.cc,$(OBJ)/%.o,$(wildcard $(1)/*.cc))
RUNTIME := $(LIB)/libcudart.so.13
DRIVERS := $(LIB)/libcuda.so.1 $(LIB)/libnvidia-ml.so.1
MODULES := $(patsubst python/%,$(SITE)/%,$(wildcard python/*.py))
WRAPPED := recv recvmsg accept poll sched_yield usleep memset fallocate dlopen

INCLUDES := -isystem $(TOOLKIT)/include -isystem $(TOOLKIT)/include/cccl
COMPILE = mkdir -p $(@D) && g++ -std=c++20 -O2 -Wall -Wno-unknown-pragmas -fPIC -MMD -MP $(INCLUDES)
LINK = mkdir -p $(@D) && g++ -shared -o $@ -Wl,-soname,$(@F),-z,defs,-rpath,'$$ORIGIN'

.PHONY: all
all: $(LIB)/libnccl.so.2 $(LIB)/libstandin-verbs.so $(DRIVERS) $(DIR)/plugin/libnccl-net-lab.so $(SITE)/standin.pth
	@:

# With bytecode, or every host of a lab would spend seconds compiling torch.
$(VENV)/installed: requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --compile --requirement $<
	touch $@

$(DIR)/source/fetched: nccl/fetch.sh
	$< $(DIR)
	touch $@

# With no nvcc to ask, NCCL is told CUDA's version.
$(NCCL)/objects: $(DIR)/source/fetched | $(VENV)/installed
	$(MAKE) -C $(DIR)/source/src -f $(CURDIR)/nccl/host.mk host BUILDDIR=$(NCCL) CXX=$(CURDIR)/nccl/cxx \
		CUDA_HOME=$(TOOLKIT) CUDA_VERSION=13.0 CUDARTLIB=cudart NVTX=0

$(OBJ)/device/%.o: device/%.cc | $(VENV)/installed
	$(COMPILE) -c $< -o $@

# All else is compiled against NCCL's private headers.
$(OBJ)/%.o: %.cc $(NCCL)/objects
	$(COMPILE) @$(NCCL)/flags -ftree-vectorize -c $< -o $@

$(OBJ)/missing.cc: device/missing.sh $(call objects,device)
	$< $(TOOLKIT)/lib/libcudart.so.13 $(filter %.o,$^) > $@

$(RUNTIME): device/exports.map $(OBJ)/missing.cc $(call objects,device)
	$(LINK) -fPIC -Wl,-Bsymbolic,--version-script=$^

# These are empty: dlsym finds their calls in the runtime, on which they depend.
$(DRIVERS): | $(RUNTIME)
	$(LINK) -Wl,--no-as-needed $(RUNTIME)

$(LIB)/libnccl.so.2: $(call objects,nccl) $(NCCL)/objects | $(RUNTIME)
	$(LINK) $(filter %.o,$^) @$(NCCL)/objects $(RUNTIME) $(WRAPPED:%=-Wl,--wrap=%)

$(LIB)/libstandin-verbs.so: verbs/exports.map $(call objects,verbs) | $(RUNTIME)
	$(LINK) -Wl,--version-script=$^ $(RUNTIME)

$(DIR)/plugin/libnccl-net-lab.so: $(call objects,plugin) | $(LIB)/libnccl.so.2
	$(LINK) $^ $(LIB)/libnccl.so.2

$(MODULES): $(SITE)/%: python/% | $(VENV)/installed
	cp $< $@
	$(VENV)/bin/python -m compileall -q $@

$(SITE)/standin.pth: | $(MODULES)
	echo 'import standin_hook' > $@

-include $(wildcard $(OBJ)/*/*.d)
