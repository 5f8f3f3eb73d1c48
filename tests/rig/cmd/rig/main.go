// Command rig gives the Makefile and CI what package rig gives tests.
//
//	rig kafka PORT DIR          run a one-node Apache Kafka until interrupted
//	rig python                  print the path of the tests' Python
//	rig classpath [COORDINATE]  print the class path of Maven artifacts; with none, Kafka's
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"

	"headgate/tests/rig"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	text, err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		os.Exit(1)
	}
	fmt.Println(text)
}

func run(ctx context.Context, args []string) (string, error) {
	switch {
	case len(args) == 3 && args[0] == "kafka":
		return "Kafka has stopped.", kafka(ctx, args[1], args[2])
	case len(args) == 1 && args[0] == "python":
		return rig.Interpreter(ctx)
	case len(args) == 1 && args[0] == "classpath":
		return rig.KafkaClasspath(ctx)
	case len(args) > 1 && args[0] == "classpath":
		return rig.Classpath(ctx, args[1:]...)
	}
	return "", errors.New("usage: rig kafka PORT DIR | python | classpath [COORDINATE...]")
}

func kafka(ctx context.Context, portText, dir string) error {
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return fmt.Errorf("%q is not a port", portText)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	cluster, err := rig.StartKafka(ctx, dir, rig.KafkaPort(int(port)), rig.KafkaForLoad())
	if err != nil {
		return err
	}
	node := cluster.Node(0)
	fmt.Printf("Kafka is ready on %s (process %d), with its data and log in %s. Ctrl-C stops it.\n", cluster.Brokers()[0], node.Pid(), dir)
	select {
	case <-ctx.Done():
		node.Stop()
	case <-node.Exited():
	}
	if ctx.Err() == nil {
		return fmt.Errorf("the broker ended (%s); its log is in %s", node.Wait(), dir)
	}
	return nil
}
