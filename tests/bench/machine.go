//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// procField returns the value of a "name: value" line of a file in /proc.
func procField(file, name string) (string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", nil
}

func describeMachine() (string, error) {
	model, err := procField("/proc/cpuinfo", "model name")
	return fmt.Sprintf("%d cores, %s, %s", runtime.NumCPU(), strings.TrimSpace(runtime.GOARCH+" "+model), runtime.Version()), err
}

// cpuTime returns the user and system time that a running process has used.
func cpuTime(pid int) (time.Duration, error) {
	var used unix.Timespec
	clock := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) makes it
	err := unix.ClockGettime(clock, &used)
	return time.Duration(used.Nano()), err
}

// peakMemory returns the most bytes that a running process has had resident.
func peakMemory(pid int) (float64, error) {
	value, err := procField(fmt.Sprintf("/proc/%d/status", pid), "VmHWM")
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kib * 1024, err
}

// reserveCore moves the processes, and so their later children, off one core, and returns it.
func reserveCore(ctx context.Context, pids ...int) (string, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return "", err
	}
	var cores []string
	for i := 0; len(cores) < allowed.Count(); i++ {
		if allowed.IsSet(i) {
			cores = append(cores, strconv.Itoa(i))
		}
	}
	if len(cores) < 2 {
		return "", errors.New("pinning needs two cores; run with -pin=false")
	}
	for _, pid := range pids {
		move := exec.CommandContext(ctx, "taskset", "-apc", strings.Join(cores[1:], ","), strconv.Itoa(pid))
		if text, err := move.CombinedOutput(); err != nil {
			return "", fmt.Errorf("taskset (-pin=false does without it): %w\n%s", err, text)
		}
	}
	return cores[0], nil
}
