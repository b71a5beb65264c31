// Modes plays one bursty input through all five modes on a private Redis, draws
// what came out, and prints each mode's memory per key. It makes the picture
// and the table in docs/modes.md, and the picture of arrivals in the README.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/shaper/shaper/internal/privateredis"
	"github.com/shaper/shaper/internal/redisconn"
	"github.com/shaper/shaper/queue"
)

var modes = []queue.Mode{queue.Leaky, queue.Token, queue.FixedWindow, queue.SlidingLog, queue.SlidingWindow}

func main() {
	picture := flag.String("svg", "modes.svg", "file to draw in")
	comparison := flag.String("arrivals", "", "file to draw an API's answers in, without and with shaper")
	keys := flag.Int("keys", 2000, "tenants to average memory over")
	flag.Parse()
	if err := run(context.Background(), *picture, *comparison, *keys); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, picture, comparison string, keys int) error {
	dir, err := os.MkdirTemp("", "modes")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := privateredis.Start(ctx, dir, slog.Default())
	if err != nil {
		return err
	}
	defer server.Close()
	rdb, err := redisconn.Open(server.URL())
	if err != nil {
		return err
	}
	defer rdb.Close()
	client, err := queue.New(ctx, rdb, nil)
	if err != nil {
		return err
	}
	defer client.Close()

	tracks, err := play(ctx, client)
	if err != nil {
		return err
	}
	if err := os.WriteFile(picture, drawModes(tracks), 0o600); err != nil {
		return err
	}
	if comparison != "" {
		direct, shaped, err := arrivals(ctx, client)
		if err != nil {
			return err
		}
		if err := os.WriteFile(comparison, drawArrivals(direct, shaped), 0o600); err != nil {
			return err
		}
	}

	fmt.Println("| Mode | After 1 request | After 100 |\n| --- | ---: | ---: |")
	for _, mode := range modes {
		fmt.Printf("| `%s` |", mode)
		for _, requests := range []int{1, 100} {
			size, err := bytesPerKey(ctx, rdb, client, mode, keys, requests)
			if err != nil {
				return err
			}
			fmt.Printf(" %d B |", size)
		}
		fmt.Println()
	}
	return nil
}
