package kubestate

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// pdbMatchCache memoizes which PDBs select which label sets, so that a lookup does not test every PDB in a namespace.
type pdbMatchCache struct {
	pdbs *Store[*policyv1.PodDisruptionBudget]

	mu sync.Mutex
	// generations holds the generation of each PDB that names reflects.
	generations map[types.UID]int64
	// names holds the names of the matching PDBs, by namespace and label set.
	names map[string][]string
}

func newPDBMatchCache(pdbs *Store[*policyv1.PodDisruptionBudget]) *pdbMatchCache {
	m := &pdbMatchCache{pdbs: pdbs, generations: map[types.UID]int64{}, names: map[string][]string{}}
	pdbs.AddChangeHandler(m.invalidateOnSpecChange)
	return m
}

func (m *pdbMatchCache) invalidateOnSpecChange(pdb *policyv1.PodDisruptionBudget) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.generations[pdb.UID] != pdb.Generation {
		m.generations[pdb.UID], m.names = pdb.Generation, map[string][]string{}
	}
}

func (m *pdbMatchCache) listNames(pod *corev1.Pod) []string {
	key := pod.Namespace + "/" + labels.Set(pod.Labels).String()
	m.mu.Lock()
	defer m.mu.Unlock()
	names, known := m.names[key]
	if !known {
		for _, pdb := range m.pdbs.ListIndexed(ByNamespace, pod.Namespace) {
			if MatchesSelector(pdb.Spec.Selector, pod) {
				names = append(names, pdb.Name)
			}
		}
		m.names[key] = names
	}
	return names
}

// ListPDBs returns the PodDisruptionBudgets that select pod.
func (c *Cache) ListPDBs(pod *corev1.Pod) (pdbs []*policyv1.PodDisruptionBudget) {
	for _, name := range c.pdbMatches.listNames(pod) {
		if pdb, ok := c.PDBs.Get(pod.Namespace, name); ok {
			pdbs = append(pdbs, pdb)
		}
	}
	return pdbs
}
