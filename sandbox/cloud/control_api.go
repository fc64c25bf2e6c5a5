package cloud

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxNodesPerZone is the largest size that the control API accepts for a pool.
const maxNodesPerZone = 1000

// controlAPI exposes a Cloud's controls over HTTP, to the `sandbox` command and the provider plugins.
type controlAPI struct {
	cloud *Cloud
}

func newControlAPIHandler(c *Cloud) http.Handler {
	api, mux := controlAPI{cloud: c}, http.NewServeMux()
	addRoute := func(pattern string, handler func(*http.Request) (any, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if result, err := handler(r); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
			} else {
				WriteJSON(w, http.StatusOK, result)
			}
		})
	}
	addRoute("GET /sandbox/pools", func(*http.Request) (any, error) { return c.Pools(), nil })
	addRoute("GET /sandbox/events", func(*http.Request) (any, error) { return c.Events(), nil })
	addRoute("GET /sandbox/faults", api.listEnabledFaults)
	addRoute("POST /sandbox/faults/{name}/{state}", api.setFault)
	addRoute("POST /sandbox/tokens/{lifetime}", api.issueToken)
	addRoute("POST /sandbox/quota/{metric}/{limit}", api.setQuota)
	addRoute("POST /sandbox/reserve/{zone}/{name}/{count}", api.createReservation)
	addRoute("POST /sandbox/stockout/{zone}", func(r *http.Request) (any, error) {
		c.SetZoneStockout(r.PathValue("zone"))
		return nil, nil
	})
	addRoute("POST /sandbox/withhold/{zone}/{name}", func(r *http.Request) (any, error) {
		c.SetTypeUnavailable(r.PathValue("zone"), r.PathValue("name"))
		return nil, nil
	})
	addRoute("POST /sandbox/resize/{pool}/{size}", api.resizePool)
	return mux
}

func (a controlAPI) listEnabledFaults(*http.Request) (any, error) {
	names := slices.Sorted(maps.Keys(FaultDescriptions))
	return slices.DeleteFunc(names, func(name string) bool { return !a.cloud.IsFaultEnabled(name) }), nil
}

func (a controlAPI) setFault(r *http.Request) (any, error) {
	name, state, workload := r.PathValue("name"), r.PathValue("state"), r.FormValue("workload")
	if state != "on" && state != "off" {
		return nil, fmt.Errorf("fault state must be on or off, got %q", state)
	}
	enabled, isPodFault := state == "on", name == PodsNeverStart || name == PodsCrashLater
	if enabled && isPodFault {
		if err := a.cloud.LimitPodFaults(workload); err != nil {
			return nil, err
		}
	} else if workload != "" {
		return nil, fmt.Errorf("workload %q is not allowed: only `%s on` and `%s on` accept a workload",
			workload, PodsNeverStart, PodsCrashLater)
	}
	return nil, a.cloud.SetFault(name, enabled)
}

func (a controlAPI) issueToken(r *http.Request) (any, error) {
	lifetime, err := time.ParseDuration(r.PathValue("lifetime"))
	if err != nil || lifetime <= 0 {
		return nil, fmt.Errorf("token lifetime must be a positive duration such as 10m, got %q",
			r.PathValue("lifetime"))
	}
	return a.cloud.IssueAdminToken(time.Now().Add(lifetime)), nil
}

func (a controlAPI) setQuota(r *http.Request) (any, error) {
	limit, err := strconv.ParseUint(r.PathValue("limit"), 10, 32)
	if err != nil {
		return nil, fmt.Errorf("quota limit must be a non-negative integer such as 24, got %q", r.PathValue("limit"))
	}
	a.cloud.SetQuota(strings.ToUpper(r.PathValue("metric")), float64(limit))
	return nil, nil
}

func (a controlAPI) createReservation(r *http.Request) (any, error) {
	vmCount, err := strconv.ParseUint(r.PathValue("count"), 10, 16)
	if err != nil {
		return nil, fmt.Errorf("VM count must be an integer from 0 to 65535, got %q", r.PathValue("count"))
	}
	a.cloud.CreateReservation(r.PathValue("zone"), r.PathValue("name"), int(vmCount))
	return nil, nil
}

func (a controlAPI) resizePool(r *http.Request) (any, error) {
	size, err := strconv.Atoi(r.PathValue("size"))
	if err != nil || size < 0 || size > maxNodesPerZone {
		return nil, fmt.Errorf("node count must be an integer from 0 to %d, got %q",
			maxNodesPerZone, r.PathValue("size"))
	}
	return nil, a.cloud.ResizePool(r.PathValue("pool"), size)
}

// CallControlAPI calls the control API of the Cloud at baseURL, and decodes the JSON response into result.
func CallControlAPI(baseURL, method, path string, result any) error {
	request, err := http.NewRequest(method, baseURL+"/sandbox/"+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.New(strings.TrimSpace(string(body)))
	}
	return json.Unmarshal(body, result)
}
