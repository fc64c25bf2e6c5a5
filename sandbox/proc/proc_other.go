//go:build !linux

package proc

import "syscall"

// SetParentDeathSignal returns attr unchanged, because only Linux has a parent-death signal.
func SetParentDeathSignal(attr *syscall.SysProcAttr) *syscall.SysProcAttr { return attr }

// FindByEnvEntry returns nil, because only Linux exposes the environment of other processes.
func FindByEnvEntry(string) []int { return nil }
