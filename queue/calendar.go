package queue

import (
	"strings"
	"time"
)

// A calendar divides time into the windows of a quota. Lua knows no time zones,
// so a script names the calendar and a worker tells it where the window ends.
type calendar struct {
	period Period
	zone   string
}

func (c calendar) String() string { return string(c.period) + " " + c.zone }

func parseCalendar(name string) calendar {
	period, zone, _ := strings.Cut(name, " ")
	return calendar{Period(period), zone}
}

// windowEnd returns the end of the window that holds t.
func (c calendar) windowEnd(t time.Time) (time.Time, error) {
	zone, err := time.LoadLocation(c.zone)
	if err != nil {
		return time.Time{}, err
	}
	t = t.In(zone)
	year, month, date := t.Date()
	switch c.period {
	case Hour:
		return t.Truncate(time.Minute).Add(time.Duration(60-t.Minute()) * time.Minute), nil
	case Day:
		date++
	case Month:
		month, date = month+1, 1
	}
	end := time.Date(year, month, date, 0, 0, 0, 0, zone)
	if end.Hour() > 12 { // the clocks skip this midnight, and Date fell short of it
		end = end.Add(time.Hour)
	}
	return end, nil
}
