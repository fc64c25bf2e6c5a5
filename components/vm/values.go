package vm

// The values of Spec.DiskType and DataDisk.Type.
const (
	DiskStandard          = "pd-standard"
	DiskBalanced          = "pd-balanced"
	DiskSSD               = "pd-ssd"
	DiskHyperdiskBalanced = "hyperdisk-balanced"
)

// The values of DataDisk.Type only.
const (
	DiskHyperdiskThroughput = "hyperdisk-throughput"
)
