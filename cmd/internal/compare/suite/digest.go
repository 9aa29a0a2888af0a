package suite

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// laterKeys are the load settings that the first release lacked. They enter a
// digest only when they are set, so that its runs can still be resumed.
var laterKeys = []string{"expect", "feed", "header", "metrics", "reflect", "scenarios", "setup"}

// Digest changes with any setting that would make two of a scenario's rounds incomparable.
func (s *Scenario) Digest() string {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	// A hash takes any bytes, and these types always encode.
	_ = encoder.Encode([]any{s.Generator, s.Timing.Warmup, s.Timing.Duration, s.Rate, s.Cores, s.Size})
	for _, entry := range s.Entries {
		_ = encoder.Encode([]any{entry.Contestant.Name, entry.Contestant.Env, entry.Start, entry.Client, digestedSettings(entry.load)})
		for _, file := range entry.dataFiles {
			content, _ := textfile.ReadBytes(file) // the generator reports a file that cannot be read
			hash.Write(content)
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

func digestedSettings(c config.Config) map[string]json.RawMessage {
	// Documents keep the lines they had in the file, which an edit elsewhere moves.
	c.Data.Text = strings.ReplaceAll(c.Data.Text, "\n", "")
	c.Metadata.Text = strings.ReplaceAll(c.Metadata.Text, "\n", "")
	set, unset := settings(c), settings(config.Default())
	for _, key := range laterKeys {
		if bytes.Equal(set[key], unset[key]) {
			delete(set, key)
		}
	}
	// The first release wrote out a total of 0, which a config file now leaves out.
	set["total"] = json.RawMessage(strconv.Itoa(c.Total))
	return set
}

func settings(c config.Config) (all map[string]json.RawMessage) {
	// A config always encodes as an object.
	text, _ := c.MarshalJSON()
	_ = json.Unmarshal(text, &all)
	return all
}
