// Package bench times each feature through each interface, with asynq and
// redis_rate beside it on the same Redis. It holds only benchmarks, each of a
// fixed size: run them with `make bench`, on a quiet machine.
package bench
