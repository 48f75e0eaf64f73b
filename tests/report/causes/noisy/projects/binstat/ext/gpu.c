#include <cuda_runtime.h>
int binstat_devices(void) { int n = 0; cudaGetDeviceCount(&n); return n; }
