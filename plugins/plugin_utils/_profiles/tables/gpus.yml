---
# What a healthy GPU reaches, by a part of its model's name; the first match counts.
# gemm: the best measured bf16 TFLOPS. memory: the peak in GB/s. Figures from stas00/ml-engineering.
H100 80GB HBM3: {gemm: 794, memory: 3350}
H100 SXM: {gemm: 794, memory: 3350}
H200 NVL: {memory: 4800}
H200: {gemm: 794, memory: 4800}
B200: {gemm: 1745, memory: 8000}
MI300X: {gemm: 668, memory: 5300}
MI325X: {gemm: 785, memory: 6000}
MI350X: {memory: 8000}
MI355X: {gemm: 1565, memory: 8000}
