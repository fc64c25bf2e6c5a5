package rancher

import (
	"errors"
	"fmt"
)

// getGKEConfig returns nil for a cluster that is registered through the agent manifest and not the GKE operator.
func getGKEConfig(cluster object) object {
	config, _ := cluster["gkeConfig"].(object)
	return config
}

// getLocation returns the zone of gkeConfig, or else its region.
func getLocation(gkeConfig object) any {
	if zone := gkeConfig["zone"]; zone != nil && zone != "" {
		return zone
	}
	return gkeConfig["region"]
}

// validateCluster returns the error with which Rancher rejects the write of body, if any. stored is nil for a create.
func validateCluster(store *store, stored, body object) error {
	config := getGKEConfig(body)
	pools, hasPoolList := config["nodePools"].([]any)
	isNewImport := stored == nil && config["imported"] == true
	if hasPoolList && len(pools) == 0 && !isNewImport {
		return errors.New("must have at least one node pool")
	}
	if config != nil && store.objects["cloudCredential"][fmt.Sprint(config["googleCredentialSecret"])] == nil {
		return errors.New("cloud credential not found")
	}
	for id, other := range store.objects["cluster"] {
		switch {
		case id == stored["id"]:
		case other["name"] == body["name"]:
			return fmt.Errorf("cluster name %s is not unique", body["name"])
		case isSameGKECluster(config, getGKEConfig(other)):
			return fmt.Errorf("cluster already exists for GKE cluster %s", config["clusterName"])
		}
	}
	return nil
}

func isSameGKECluster(a, b object) bool {
	return a != nil && b != nil && a["clusterName"] == b["clusterName"] && getLocation(a) == getLocation(b)
}
