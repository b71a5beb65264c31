package cli

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shaper/shaper/queue"
)

// none fills a cell that has no value.
const none = "-"

func number(n int) string { return humanize.Comma(int64(n)) }

// counted gives "1 job" or "1,200 jobs".
func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

// span gives milliseconds as precisely as a person cares.
func span(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	switch {
	case d <= 0:
		return none
	case d < time.Second:
		return d.String()
	case d < time.Hour:
		return d.Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04:05 MST")
}

// bar draws a share from 0 to 1. Any share above 0 shows.
func bar(share float64, width int) string {
	filled := min(int(share*float64(width)), width)
	if share > 0 {
		filled = max(filled, 1)
	}
	return strings.Repeat("█", filled) + strings.Repeat("░", width-filled)
}

// describe names a scope in a sentence.
func describe(scope queue.Scope) string {
	if scope.Tenant == "" {
		return "downstream " + scope.Downstream
	}
	return fmt.Sprintf("tenant %q of %s", scope.Tenant, scope.Downstream)
}

var plainWord = regexp.MustCompile(`^[\w@+][\w@+.:/=-]*$`)

// suggest returns a shaperctl command that is safe to paste into a shell,
// whatever the names in it.
func suggest(command string, names ...string) string {
	words := []string{"shaperctl", command}
	dashed := false
	for _, name := range names {
		if strings.HasPrefix(name, "-") && !dashed {
			words, dashed = append(words, "--"), true
		}
		switch {
		case name == "":
		case plainWord.MatchString(name):
			words = append(words, name)
		case safe(name) == name:
			words = append(words, "'"+strings.ReplaceAll(name, "'", `'\''`)+"'")
		default:
			quoted := strconv.Quote(name)
			words = append(words, "$'"+strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\x27`)+"'")
		}
	}
	return strings.Join(words, " ")
}
