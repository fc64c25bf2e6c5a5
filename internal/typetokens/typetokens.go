// Package typetokens holds the type tokens of the Google provider's resources that several packages look up in state.
// The provider's SDK does not export them. A component's own token is a constant of its package.
package typetokens

// Kubernetes Engine.
const (
	Cluster  = "gcp:container/cluster:Cluster"
	NodePool = "gcp:container/nodePool:NodePool"
)

// Compute Engine.
const (
	Address    = "gcp:compute/address:Address"
	Disk       = "gcp:compute/disk:Disk"
	Instance   = "gcp:compute/instance:Instance"
	Network    = "gcp:compute/network:Network"
	RouterNAT  = "gcp:compute/routerNat:RouterNat"
	Subnetwork = "gcp:compute/subnetwork:Subnetwork"
)

// ServiceAccount is the token of an IAM service account.
const ServiceAccount = "gcp:serviceaccount/account:Account"
