package rig

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const classpathGoal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"

// Maven returns the Java class path of artifacts and their dependencies. A coordinate is
// "group:artifact:version", with an optional ":classifier".
func Maven(t testing.TB, coordinates ...string) string {
	t.Helper()
	path, err := Classpath(t.Context(), coordinates...)
	must(t, err)
	return path
}

// Classpath is [Maven] outside a test.
func Classpath(ctx context.Context, coordinates ...string) (string, error) {
	if _, err := exec.LookPath("java"); err != nil {
		return "", fmt.Errorf("%w: Java 25 or later", errMissing)
	}
	pom, err := pomOf(coordinates)
	if err != nil {
		return "", err
	}
	var path []byte
	err = inCache("maven", func(dir string) error {
		file := filepath.Join(dir, fmt.Sprintf("%.8x", sha256.Sum256(pom)))
		if path, err = os.ReadFile(file); err == nil && allExist(filepath.SplitList(string(path))) {
			return nil
		}
		if err := os.WriteFile(file+".xml", pom, 0o600); err != nil {
			return err
		}
		if _, err := output(ctx, "mvn", "-B", "-q", "-f", file+".xml", classpathGoal, "-Dmdep.outputFile="+file); err != nil {
			return fmt.Errorf("%w: %s from Maven Central: %w", errMissing, strings.Join(coordinates, ", "), err)
		}
		path, err = os.ReadFile(file)
		return err
	})
	return string(path), err
}

func pomOf(coordinates []string) ([]byte, error) {
	pom := []byte("<project><modelVersion>4.0.0</modelVersion><groupId>headgate</groupId>" +
		"<artifactId>rig</artifactId><version>0</version><dependencies>")
	tags := []string{"groupId", "artifactId", "version", "classifier"}
	for _, coordinate := range coordinates {
		parts := strings.Split(coordinate, ":")
		if len(parts) < 3 || len(parts) > len(tags) {
			return nil, fmt.Errorf("%q is not group:artifact:version", coordinate)
		}
		pom = append(pom, "<dependency>"...)
		for i, part := range parts {
			pom = fmt.Appendf(pom, "<%s>%s</%[1]s>", tags[i], part)
		}
		pom = append(pom, "</dependency>"...)
	}
	return append(pom, "</dependencies></project>"...), nil
}

func allExist(paths []string) bool {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return false
		}
	}
	return len(paths) > 0
}

// Python returns an interpreter that has the packages of tests/requirements.txt and
// .ci/needs/*.pip.
func Python(t testing.TB) string {
	t.Helper()
	python, err := Interpreter(t.Context())
	must(t, err)
	return python
}

// Interpreter is [Python] outside a test.
func Interpreter(ctx context.Context) (string, error) {
	top, err := root()
	if err != nil {
		return "", err
	}
	files, err := filepath.Glob(filepath.Join(top, ".ci", "needs", "*.pip"))
	if err != nil {
		return "", err
	}
	var wanted []byte
	install := []string{"-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check"}
	for _, file := range append(files, filepath.Join(top, "tests", "requirements.txt")) {
		text, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		wanted, install = append(wanted, text...), append(install, "-r", file)
	}

	var python string
	err = inCache("python", func(dir string) error {
		python = filepath.Join(dir, "bin", "python")
		stamp := filepath.Join(dir, "installed.txt")
		if have, err := os.ReadFile(stamp); err == nil && bytes.Equal(have, wanted) {
			return nil
		}
		if _, err := output(ctx, "python3", "-m", "venv", dir); err != nil {
			return fmt.Errorf("%w: Python 3 with venv: %w", errMissing, err)
		}
		if _, err := output(ctx, python, install...); err != nil {
			return fmt.Errorf("%w: Python packages: %w", errMissing, err)
		}
		return os.WriteFile(stamp, wanted, 0o600)
	})
	return python, err
}
