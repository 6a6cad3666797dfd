# Each target installs what it needs: Debian packages through apt, and Python packages into .venv.

BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
LAB = $(SUDO) env $(VERSIONS) PYTHONPATH=collections:tests PYTHONDONTWRITEBYTECODE=1 $(CURDIR)/$(BIN)/python
TORCH := torch==2.13.0
LAB_PACKAGES := git iperf3 iproute2 nftables openssh-client openssh-server procps python3-venv
TEST_PACKAGES := bubblewrap chromium ethtool fio fonts-dejavu-core gcc libc6-dev libfaketime libopenmpi-dev munge openmpi-bin openssl slurm-client slurmctld slurmd sudo
NCCL_PACKAGES := debian-archive-keyring g++ python3-venv
RCCL_PACKAGES := $(NCCL_PACKAGES) patchelf
SLURM_SUITE := trixie
FOR_THE_SLURM_PAGE := .cache/ansible-wheels $(if $(shell command -v micromamba),.cache/apptainer)
KUBERNETES := kubernetes-server=1.34.3 kubernetes-client=1.34.3 coredns=1.8.4
KUBERNETES_PACKAGES := libseccomp2 libyajl2 openssh-sftp-server openssl python3-grpcio sshfs
GUEST_PACKAGES := busybox-static cpio ibverbs-providers ibverbs-utils kmod perftest python3 qemu-system-x86

apt = dpkg-query -Wf '$${Status}\n' $(1) 2>&1 | grep -qv 'ok installed' || exit 0; \
	$(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(1)

.PHONY: run demo demo-guard demo-kubernetes demo-nccl test test-captures test-faults test-gpu test-kubernetes test-nccl test-rccl test-rdma test-slurm lint sanity accuracy rounds bench bench-health bench-kubernetes scale truth false-alarms soak soak-scale generate lab kubernetes-lab nccl-lab rccl-lab test-tools

run: .venv/run  # Check this machine. Settings go in ARGS, such as ARGS='-e preflight_level=inspect'.
	$(BIN)/ansible-playbook preflight.yml -i inventories/local $(ARGS)

demo: lab  # Catch a slow NIC in a lab of four hosts.
	$(LAB) -m lab demo

demo-guard: test-tools  # A NIC dies under a DDP job on real Slurm, and the job finishes on a spare.
	$(LAB) -m lab.guarded

demo-nccl: nccl-lab  # The same on real NCCL host code, with two stand-in GPUs in each of three hosts.
	$(LAB) -m lab demo-nccl

demo-kubernetes: kubernetes-lab  # The same on four nodes of a real Kubernetes cluster.
	$(LAB) -m lab demo-kubernetes

test: test-tools $(if $(shell command -v micromamba),kubernetes-lab)
ifdef ARGS
	$(LAB) -m pytest $(ARGS)
else  # The lab measures speeds, so its tests get the machine to themselves.
	$(LAB) -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile tests/unit
	$(LAB) -m pytest --ignore=tests/unit
endif

test-faults: test-tools $(FOR_THE_SLURM_PAGE)  # The rest of the fault matrix, and other slow tests.
	$(LAB) -m pytest -m matrix $(ARGS)

test-kubernetes: test-tools kubernetes-lab
	$(LAB) -m pytest -m '' tests/integration/test_kubernetes.py tests/integration/test_repair_on_kubernetes.py $(ARGS)

test-slurm: override VERSIONS += LAB_SLURM=$(CURDIR)/.cache/slurm-$(SLURM_SUITE)
test-slurm: test-tools $(FOR_THE_SLURM_PAGE) .cache/slurm-$(SLURM_SUITE)/version  # Every Slurm test, on the Slurm of a newer Debian.
	$(LAB) -m pytest -m 'not kubernetes and not nccl' \
		$$(grep -l SlurmLab tests/integration/*.py) $(ARGS)

test-rdma: lab .venv/test .cache/kernel  # Real verbs, in QEMU guests.
	@$(call apt,$(GUEST_PACKAGES))
	$(LAB) -m pytest -m rdma $(ARGS)

test-nccl: nccl-lab .venv/test  # Real NCCL host code on a stand-in device.
	$(LAB) -m pytest -m nccl $(ARGS)

test-rccl: rccl-lab .venv/test  # Debian's build of RCCL on a stand-in device.
	$(LAB) -m pytest -m rccl $(ARGS)

test-captures: .venv/test .venv/torch  # The readers, on a folder of real hosts' output.
	@test -d "$(CAPTURES)" || { echo "Name the folder: make test-captures CAPTURES=FOLDER"; exit 2; }
	CAPTURES="$(abspath $(CAPTURES))" $(BIN)/python -m pytest -m captures $(ARGS)

test-gpu:  # Needs only a GPU, and a PYTHON that has torch.
	PYTHONPATH=.:tests $(or $(PYTHON),python3) -m gpu

lint: .venv/test .venv/torch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p ansible_collections.gpufleet.preflight.plugins
	$(BIN)/mypy tools
	PATH="$(CURDIR)/$(BIN):$$PATH" ANSIBLE_COLLECTIONS_PATH="$(CURDIR)/collections" ansible-lint --offline

sanity: .venv/test
	PATH="$(CURDIR)/$(BIN):$$PATH" tools/sanity

accuracy: .venv/run
	PYTHONPATH=collections:tests $(BIN)/python -m benchmarks.accuracy $(ARGS)

rounds: .venv/run
	PYTHONPATH=collections:tests $(BIN)/python -m benchmarks.rounds

bench: test-tools
	$(LAB) -m benchmarks.speed $(ARGS)
	$(LAB) -m benchmarks.guard $(ARGS)

bench-health: lab .venv/test
	$(LAB) -m benchmarks.health_speed

bench-kubernetes: test-tools kubernetes-lab
	$(LAB) -m benchmarks.speed --kubernetes $(ARGS)

scale: lab .venv/test
	$(LAB) -m benchmarks.scale $(ARGS)

truth: lab .venv/test
	$(LAB) -m benchmarks.truth

false-alarms: lab .venv/test
	$(LAB) -m benchmarks.false_alarms

soak: lab .venv/test  # 30 minutes on four lab hosts.
	$(LAB) -m benchmarks.soak real 30m $(ARGS)

soak-scale: lab .venv/test  # 72 simulated hours on 512 hosts.
	$(LAB) -m benchmarks.soak simulated 72h $(ARGS)

generate: .venv/run
	PYTHONPATH=collections $(BIN)/python tools/generate.py

lab: .venv/run .venv/torch
	@$(call apt,$(LAB_PACKAGES))

nccl-lab: lab
	@$(call apt,$(NCCL_PACKAGES))
	$(MAKE) -s -C tests/lab/standin DIR=$(CURDIR)/.cache/nccl

rccl-lab: lab
	@$(call apt,$(RCCL_PACKAGES))
	$(MAKE) -s -C tests/lab/standin LIBRARY=rccl DIR=$(CURDIR)/.cache/rccl

kubernetes-lab: lab .cache/kubernetes
	@$(call apt,$(KUBERNETES_PACKAGES))

test-tools: lab .venv/test .cache/promtool .cache/lldpd .cache/ansible-2.16
	@$(call apt,$(TEST_PACKAGES))

$(BIN)/pip:
	@python3 -c 'import ensurepip' 2>/dev/null || { $(call apt,python3-venv); }
	python3 -m venv .venv

.venv/run .venv/test: .venv/%: requirements-%.txt requirements-run.txt | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -r $<
	touch $@

# The CPU build. The wheels are kept, because the lab's hosts have no network to build a venv from.
.venv/torch: | $(BIN)/pip
	$(BIN)/pip download -q --disable-pip-version-check -d .wheels '$(TORCH)+cpu' || \
		$(BIN)/pip download -q --disable-pip-version-check -d .wheels '$(TORCH)+cpu' -i https://download.pytorch.org/whl/cpu
	$(BIN)/pip install -q --disable-pip-version-check --no-index -f .wheels '$(TORCH)'
	touch $@

# The oldest that we support, which Ubuntu 24.04 and Red Hat's platform ship.
.cache/ansible-2.16: | $(BIN)/pip
	python3 -m venv $@ && $@/bin/pip install -q --disable-pip-version-check 'ansible-core~=2.16.0' jmespath || { rm -r $@; exit 1; }

# The lab's hosts have no network to install from.
.cache/ansible-wheels: | $(BIN)/pip
	$(BIN)/pip download -q --disable-pip-version-check -d $@ ansible-core jmespath || { rm -rf $@; exit 1; }

.cache/apptainer:
	micromamba create -y -q -p $(CURDIR)/$@ --override-channels -c conda-forge apptainer

# Unpacked, not installed: it must not become this machine's kernel.
.cache/kernel:
	@$(call apt,kmod)
	mkdir -p $@.new
	cd $@.new && apt-get download -qq $$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $$2}') && \
		dpkg -x *.deb . && rm *.deb && { test -d lib || ln -s usr/lib lib; } && /sbin/depmod -b . $$(ls lib/modules)
	mv $@.new $@

# Unpacked, not installed: the package would start a Prometheus server.
.cache/promtool:
	mkdir -p $@.new
	cd $@.new && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } && dpkg -x *.deb .
	mv $@.new/usr/bin/promtool $@ && rm -r $@.new

# Unpacked, not installed: the package would start the daemon on this machine's own interfaces.
.cache/lldpd:
	@$(call apt,$$(apt-cache depends lldpd | awk '/Depends: lib/ {print $$2}'))
	mkdir -p $@.new
	cd $@.new && apt-get download -qq lldpd && dpkg -x *.deb . && rm *.deb
	mv $@.new $@

# Unpacked, not installed: the packages would start containerd and etcd.
.cache/kubernetes: | lab
	@command -v micromamba >/dev/null || { echo "The Kubernetes lab needs micromamba, for conda-forge's builds."; exit 2; }
	rm -rf $@.new && mkdir -p $@.new/debian
	micromamba create -y -q -p $@.new/conda --override-channels -c conda-forge $(KUBERNETES)
	cd $@.new/debian && apt-get download -qq catatonit containerd containernetworking-plugins crun etcd-server && \
		for package in *.deb; do dpkg -x $$package . && rm $$package; done
	mv $@.new $@

# Unpacked, not installed: the packages would replace this machine's Slurm and C library.
.cache/slurm-%/version:
	@$(call apt,debian-archive-keyring patchelf)
	tests/lab/slurm/fetch.sh $(CURDIR)/$(@D) $*
