//go:build !linux

package rig

import "syscall"

// dieWithParent has no means outside Linux, where only a test's cleanup ends its children.
func dieWithParent(*syscall.SysProcAttr) {}
