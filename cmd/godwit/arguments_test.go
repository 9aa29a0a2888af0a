package main

import (
	"os"
	"slices"
	"testing"
)

func TestFreeTextIsNotAFileOfArguments(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("bench", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("home", []byte("--insecure\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := expandArguments(newRootCommand(), []string{"load", "--name", "@bench", "-o", "@home", "--debug", "@home", "@home"})
	want := []string{"load", "--name", "@bench", "-o", "@home", "--debug", "@home", "--insecure"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
