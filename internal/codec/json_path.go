package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// These bound the parts of an error that the client chose: the field's path, and
// protojson's text, which quotes the whole value. A status has to fit in a header.
const (
	maxJSONPath  = 200
	maxJSONFault = 300
)

// jsonPosition finds the place of the fault in an error from protojson.
var jsonPosition = regexp.MustCompile(`\(line (\d+):(\d+)\)`)

// nameJSONField adds to an error from protojson the path of the field at fault,
// such as "order.items[2].count". protojson gives only a line and a column for
// many faults, and a program's JSON is one long line.
func nameJSONField(err error, data []byte) error {
	if text := err.Error(); len(text) > maxJSONFault {
		err = errors.New(strings.ToValidUTF8(text[:maxJSONFault], "") + "...")
	}
	match := jsonPosition.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	line, _ := strconv.Atoi(match[1])
	column, _ := strconv.Atoi(match[2])
	offset := 0
	for ; line > 1; line-- {
		offset += bytes.IndexByte(data[offset:], '\n') + 1
	}
	for ; column > 1 && offset < len(data); column-- {
		_, size := utf8.DecodeRune(data[offset:])
		offset += size
	}
	if path := jsonPathAt(data, int64(offset)); path != "" {
		return fmt.Errorf("field %.*q: %w", maxJSONPath, path, err)
	}
	return err
}

// A jsonLevel is an open object or array.
type jsonLevel struct {
	array bool
	index int
	key   string
	keyed bool // the next token of an object is key's value
}

// jsonPathAt returns the path of the value at offset, or of the place before it
// where data stops being JSON.
func jsonPathAt(data []byte, offset int64) string {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var levels []jsonLevel
	for len(levels) <= 2*MaxJSONDepth {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		last := len(levels) - 1
		key, isString := token.(string)
		isKey := isString && last >= 0 && !levels[last].array && !levels[last].keyed
		if isKey {
			levels[last].key, levels[last].keyed = key, true
		}
		if decoder.InputOffset() > offset {
			break
		}
		switch {
		case isKey:
			continue
		case token == json.Delim('{') || token == json.Delim('['):
			levels = append(levels, jsonLevel{array: token == json.Delim('[')})
			continue
		case token == json.Delim('}') || token == json.Delim(']'):
			levels = levels[:last]
		}
		last = len(levels) - 1
		if last >= 0 { // a value has ended
			levels[last].keyed = false
			levels[last].index++
		}
	}
	var path []byte
	for _, level := range levels {
		if level.array {
			path = fmt.Appendf(path, "[%d]", level.index)
		} else if level.keyed {
			path = append(append(path, '.'), level.key...)
		}
	}
	return string(bytes.TrimPrefix(path, []byte(".")))
}
