package peers

import (
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
)

//go:embed */*.java */pom.xml flink/nexmark/*.sql
var sources embed.FS

// Install puts the peers into dir and returns them. It repeats no step that an
// earlier call finished. Java 21 and Maven come from conda-forge if micromamba is
// there; otherwise a JDK (17 or 21) and Maven must be on the PATH.
func Install(ctx context.Context, dir string) ([]Peer, error) {
	return install(ctx, dir,
		Peer{Name: "Flink DataStream", engine: "flink", class: "FlinkPeer$Streams"},
		Peer{Name: "Flink SQL", engine: "flink", class: "FlinkPeer$Sql"},
		Peer{Name: "Spark", engine: "spark", class: "SparkPeer"},
		Peer{Name: "Trident", engine: "trident", class: "TridentPeer"})
}

func install(ctx context.Context, dir string, peers ...Peer) ([]Peer, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	tools, err := installTools(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("install Java: %w", err)
	}
	for i := range peers {
		p := &peers[i]
		p.java = filepath.Join(tools.bin, "java")
		if p.classPath, err = tools.build(ctx, dir, p.engine); err != nil {
			return nil, fmt.Errorf("install %s: %w", p.Name, err)
		}
	}
	return peers, nil
}

// toolchain finds java, javac and mvn. Its zero value looks on the PATH.
type toolchain struct {
	bin string
	env []string
}

func installTools(ctx context.Context, dir string) (toolchain, error) {
	home := filepath.Join(dir, "tools")
	tools := toolchain{bin: filepath.Join(home, "bin"), env: []string{"JAVA_HOME=" + filepath.Join(home, "lib", "jvm")}}
	done := filepath.Join(home, "installed") // A conda environment cannot be renamed into place.
	if _, err := os.Stat(done); err == nil {
		return tools, nil
	}
	var onPath toolchain
	if _, err := exec.LookPath("micromamba"); err != nil {
		return onPath, nil
	}
	if err := os.RemoveAll(home); err != nil {
		return tools, err
	}
	if err := onPath.run(ctx, "micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "openjdk=21", "maven"); err != nil {
		return tools, err
	}
	return tools, os.WriteFile(done, nil, 0o600)
}

// build fetches an engine's jars, compiles its jobs, and returns their class path.
func (t toolchain) build(ctx context.Context, dir, engine string) (string, error) {
	jars, err := derive(filepath.Join(dir, engine+"-jars"), []string{engine + "/pom.xml"}, func(out string, pom []string) error {
		return t.maven().run(ctx, "mvn", "--batch-mode", "--quiet", "--file", pom[0],
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DoutputDirectory="+out)
	})
	if err != nil {
		return "", err
	}
	jars = filepath.Join(jars, "*")
	sources := []string{"common/*.java", engine + "/*.java"}
	classes, err := derive(filepath.Join(dir, engine+"-classes"), sources, func(out string, files []string) error {
		return t.run(ctx, "javac", append([]string{"--release", "17", "-proc:none", "-cp", jars, "-d", out}, files...)...)
	})
	return classes + string(filepath.ListSeparator) + jars, err
}

// derive returns a directory that fill has made from copies of the sources that
// match the patterns. It is named after their content, and appears whole or not at all.
func derive(prefix string, patterns []string, fill func(out string, files []string) error) (string, error) {
	work, err := os.MkdirTemp(filepath.Dir(prefix), "partial")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(work) }() // It is gone already if it became the result.
	var files []string
	hash := sha256.New()
	for _, pattern := range patterns {
		names, err := fs.Glob(sources, pattern)
		if err != nil {
			return "", err
		}
		for _, name := range names {
			text, err := sources.ReadFile(name)
			if err != nil {
				return "", err
			}
			hash.Write(text)
			file := filepath.Join(work, path.Base(name))
			if err := os.WriteFile(file, text, 0o600); err != nil {
				return "", err
			}
			files = append(files, file)
		}
	}
	out := fmt.Sprintf("%s-%.6x", prefix, hash.Sum(nil))
	if _, err := os.Stat(out); err == nil {
		return out, nil
	}
	if err := fill(work, files); err != nil {
		return "", err
	}
	return out, os.Rename(work, out)
}

// maven prefers the machine's own, which is set up with its mirrors and certificates.
func (t toolchain) maven() toolchain {
	if _, err := exec.LookPath("mvn"); err == nil {
		return toolchain{}
	}
	return t
}

func (t toolchain) run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, filepath.Join(t.bin, program), args...)
	cmd.Env = append(os.Environ(), t.env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}
