# NCCL's host code, unchanged, with no device code. Runs in NCCL's src folder, on top of NCCL's own Makefile.
include Makefile

# Optimising would triple the time to build, and the host code moves no data itself.
override CXXFLAGS := $(filter-out -O3 -g -Wall,$(CXXFLAGS)) -O0 -w
INCLUDES := $(addprefix -isystem ,$(CURDIR) $(INCDIR) $(CURDIR)/include $(CURDIR)/$(INCPLUGIN) \
	$(CURDIR)/$(DOCA_HOME)/include)
TABLES := $(BUILDDIR)/tables/host_table.o $(BUILDDIR)/tables/symmetric/sym_kernels_host.o

# The tables that lead from a collective to its kernel.
$(TABLES) &: $(INCTARGETS)
	mkdir -p $(BUILDDIR)/tables/symmetric
	python3 device/generate.py $(BUILDDIR)/tables ""
	python3 device/symmetric/generate.py $(BUILDDIR)/tables/symmetric
	for table in $(basename $(TABLES)); do $(CXX) $(INCLUDES) $(CXXFLAGS) -c $$table.cc -o $$table.o || exit; done

# Two files of arguments for g++: how to compile against NCCL's private headers, and what to link.
host: $(LIBOBJ) $(TABLES)
	echo $(INCLUDES) $(filter -D%,$(CXXFLAGS)) > $(BUILDDIR)/flags
	nm -u $(TABLES) | awk '/DevKernel_/ {print "-Wl,--defsym=" $$2 "=standinKernel"}' > $(BUILDDIR)/objects
	echo $^ >> $(BUILDDIR)/objects
