package cloud

import "time"

// Event is a write that the cloud has accepted.
type Event struct {
	Time   time.Time `json:"time"`
	Action string    `json:"action"`
	Kind   string    `json:"kind"`
	Name   string    `json:"name"`
	// Detail describes what an update changed.
	Detail string `json:"detail,omitempty"`
}

// The values of Event.Action.
const (
	Create = "create"
	Update = "update"
	Delete = "delete"
)

// NodesRecreated is the Detail of an update that makes GKE recreate a pool's nodes.
const NodesRecreated = "nodes recreated"

// NodeDeleted is the Detail of an update that deletes one specific node.
const NodeDeleted = "node deleted"
