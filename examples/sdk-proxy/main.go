// Sdk-proxy opens ten issues at once with go-github. Nothing here knows of
// shaper: GITHUB_API_URL points at its proxy.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/google/go-github/v93/github"
)

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	baseURL := os.Getenv("GITHUB_API_URL")
	if baseURL == "" {
		log.Fatal("set GITHUB_API_URL")
	}
	client, err := github.NewClient(github.WithURLs(&baseURL, nil))
	if err != nil {
		log.Fatal(err)
	}

	var opening sync.WaitGroup
	for n := range 10 {
		opening.Go(func() {
			request := github.CreateIssueRequest{Title: fmt.Sprint("Upgrade service ", n+1)}
			issue, response, err := client.Issues.Create(context.Background(), "acme", "infra", request)
			if err != nil {
				log.Fatal(err)
			}
			log.Printf("%s: %q is %s", response.Status, issue.GetTitle(), issue.GetState())
		})
	}
	opening.Wait()
}
