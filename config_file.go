package headgate

import (
	"os"
	"path/filepath"

	"headgate/internal/configfile"
)

// LoadConfig reads a YAML config file over the defaults. If the file is YAML but some fields are
// wrong, it returns the rest of the config with the error, so that [Config.Explain] can report
// those problems together with the ones that [Check] finds.
func LoadConfig(path string) (*Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c := DefaultConfig()
	if c.Dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if c.file, err = configfile.Decode(path, text, c); c.file == nil {
		return nil, err
	}
	return c, err
}

// Explain joins errors from [LoadConfig], [Check], [Probe] or [New] into one. Each problem is
// given the file and line of its path, in the file's order, and the values of variables are masked.
func (c *Config) Explain(errs ...error) error { return c.file.Explain(errs...) }
