package gke

import (
	"maps"
	"slices"
	"strings"

	"github.com/poolshift/poolshift/internal/validate"
)

// sortPoolKeys sorts the keys of pools topologically by the after option. It adds unknown keys and cycles to problems.
func sortPoolKeys(problems *validate.Problems, pools map[string]PoolSpec) (keys []string) {
	visited := map[string]bool{}
	var visit func(stack []string)
	visit = func(stack []string) {
		key := stack[len(stack)-1]
		for i, dependency := range pools[key].After {
			dependency = strings.TrimSpace(dependency)
			path := validate.JoinIndex(validate.JoinPath("pools", key)+".after", i)
			if _, exists := pools[dependency]; !exists {
				problems.Addf(path, "there is no pool %q", dependency)
			} else if start := slices.Index(stack, dependency); start >= 0 {
				cycle := slices.Concat(stack[start:], []string{dependency})
				problems.Addf(path, "a cycle: %s", strings.Join(cycle, " after "))
			} else if !visited[dependency] {
				visit(append(slices.Clip(stack), dependency))
			}
		}
		visited[key], keys = true, append(keys, key)
	}
	for _, key := range slices.Sorted(maps.Keys(pools)) {
		if !visited[key] {
			visit([]string{key})
		}
	}
	return keys
}

// collectDependencies returns afterPools and their own dependencies, each once and after the pools that it depends on.
func collectDependencies(afterPools []*NodePool) []*NodePool {
	var dependencies []*NodePool
	for _, direct := range afterPools {
		for _, pool := range append(slices.Clone(direct.dependencies), direct) {
			if !slices.Contains(dependencies, pool) {
				dependencies = append(dependencies, pool)
			}
		}
	}
	return dependencies
}
