// Command pages writes each list reply of the corpus to a file in a directory,
// for the contestants that are not written in Go.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/cmd/bench/internal/corpus"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: pages DIRECTORY")
		os.Exit(1)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "pages:", err)
		os.Exit(1)
	}
}

func write(directory string) error {
	if err := os.MkdirAll(directory, 0o755); err != nil {
		return err
	}
	for i, page := range corpus.Pages() {
		wire, err := proto.Marshal(page)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(directory, fmt.Sprintf("%02d.binpb", i)), wire, 0o644); err != nil {
			return err
		}
	}
	return nil
}
