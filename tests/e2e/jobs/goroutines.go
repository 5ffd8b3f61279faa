// Makes random file calls from 64 goroutines, each in a directory of its own, and prints a digest of their outcomes.
package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand"
	"os"
	"os/exec"
	"runtime"
	"sync"
)

func step(random *rand.Rand, top string, log io.Writer) {
	name := func() string { return fmt.Sprintf("%s/%s%d", top, []string{"", "0/", "1/"}[random.Intn(3)], random.Intn(5)) }
	path := name()
	switch random.Intn(12) {
	case 0, 1, 2:
		data := make([]byte, random.Intn(20000))
		random.Read(data)
		fmt.Fprintln(log, os.WriteFile(path, data, 0o644))
	case 3:
		data, err := os.ReadFile(path)
		fmt.Fprintln(log, sha256.Sum256(data), err)
	case 4:
		fmt.Fprintln(log, os.Mkdir(path, 0o755))
	case 5:
		fmt.Fprintln(log, os.Remove(path))
	case 6:
		fmt.Fprintln(log, os.Rename(path, name()))
	case 7:
		fmt.Fprintln(log, os.Link(path, name()))
	case 8:
		fmt.Fprintln(log, os.Truncate(path, random.Int63n(9000)))
	case 9:
		entries, err := os.ReadDir(path)
		for _, entry := range entries {
			fmt.Fprintln(log, entry.Name(), entry.IsDir())
		}
		fmt.Fprintln(log, err)
	case 10:
		if status, err := os.Lstat(path); err == nil && !status.IsDir() {
			fmt.Fprintln(log, status.Size(), status.Mode())
		}
	case 11:
		if random.Intn(8) == 0 {
			output, err := exec.Command("cksum", path).Output()
			fmt.Fprintln(log, string(output), err)
		}
	}
}

func main() {
	var digests [64][]byte
	var group sync.WaitGroup
	for index := range digests {
		group.Add(1)
		go func(index int) {
			defer group.Done()
			// The thread then ends with the goroutine.
			if index%2 == 0 {
				runtime.LockOSThread()
			}
			random, log, top := rand.New(rand.NewSource(int64(index))), sha256.New(), fmt.Sprint("worker-", index)
			fmt.Fprintln(log, os.Mkdir(top, 0o755))
			for count := 0; count < 100; count++ {
				step(random, top, log)
			}
			digests[index] = log.Sum(nil)
		}(index)
	}
	group.Wait()
	for index, digest := range digests {
		fmt.Printf("%d %x\n", index, digest)
	}
}
