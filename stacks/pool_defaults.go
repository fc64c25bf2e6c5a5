package stacks

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

const (
	poolDefaultsKey = Namespace + "poolDefaults"
	poolsKey        = Namespace + "pools"
)

// poolDefaults merges the defaults into each pool's options. It works on parsed JSON, where an option that is set to
// false or 0 differs from an omitted one.
type poolDefaults struct{ defaults, pools map[string]any }

// exclusiveOptions holds pairs of mutually exclusive option groups, by the path of their parent. A pool that sets an
// option of one group inherits no default for the other group.
var exclusiveOptions = map[string][][2][]string{
	"":            {{{"nodeCount"}, {"autoscaling"}}, {{"spot"}, {"preemptible"}}},
	"autoscaling": {{{"min", "max"}, {"totalMin", "totalMax"}}},
	"upgrade":     {{{"blueGreen"}, {"maxSurge", "maxUnavailable"}}},
}

// mergeIntoPools returns poolsJSON with defaultsJSON merged into each pool. It keeps a value of the wrong type, so that
// the decoder reports it.
func (d *poolDefaults) mergeIntoPools(defaultsJSON, poolsJSON string) string {
	d.defaults, _ = specs.ParseJSON(defaultsJSON).(map[string]any)
	d.pools, _ = specs.ParseJSON(poolsJSON).(map[string]any)
	if len(d.defaults) == 0 || len(d.pools) == 0 {
		return poolsJSON
	}
	merged := map[string]any{}
	for key, pool := range d.pools {
		if pool == nil || pool == "" {
			pool = map[string]any{}
		}
		merged[key] = mergeOptions("", d.defaults, pool)
	}
	text, _ := json.Marshal(merged) // Parsed JSON can always be marshaled.
	return string(text)
}

// mergeOptions merges the values at path recursively if both are maps, and otherwise returns override.
func mergeOptions(path string, base, override any) any {
	defaults, _ := base.(map[string]any)
	overrides, isMap := override.(map[string]any)
	if !isMap || defaults == nil {
		return override
	}
	isSet := func(key string) bool { return overrides[key] != nil && overrides[key] != "" && overrides[key] != false }
	merged := maps.Clone(defaults)
	for _, groups := range exclusiveOptions[path] {
		for i, group := range groups {
			if slices.ContainsFunc(group, isSet) {
				maps.DeleteFunc(merged, func(key string, _ any) bool { return slices.Contains(groups[1-i], key) })
			}
		}
	}
	for key, value := range overrides {
		merged[key] = mergeOptions(validate.JoinPath(path, key), defaults[key], value)
	}
	return merged
}

// attributeProblems moves each problem with an inherited option to poolDefaultsKey, so that it is reported once and
// not for every pool.
func (d *poolDefaults) attributeProblems(problems validate.Problems) (attributed validate.Problems) {
	for _, problem := range problems {
		if poolPath, ok := strings.CutPrefix(problem.Path, poolsKey+"."); ok {
			poolKey, optionPath, _ := strings.Cut(poolPath, ".")
			option := optionPath[:strings.IndexAny(optionPath+".", ".[")]
			if pool, _ := d.pools[poolKey].(map[string]any); pool[option] == nil && d.defaults[option] != nil {
				problem.Path = poolDefaultsKey + "." + optionPath
			}
		}
		attributed.Add(problem)
	}
	return attributed
}
