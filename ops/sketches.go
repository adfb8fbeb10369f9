package ops

import (
	"encoding/json"
	"errors"
	"math"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/store"
	"github.com/axiomhq/hyperloglog"

	"github.com/tine/tine/batch"
)

// Cardinality is the result of [ApproxDistinct]. The zero value has seen nothing.
type Cardinality struct{ sketch *hyperloglog.Sketch }

// ApproxDistinct counts different strings with a HyperLogLog sketch of at most
// about 16 KiB. The standard error is 0.8%, and small counts are all but exact.
func ApproxDistinct[T ~string]() Aggregator[T, Cardinality] {
	return Aggregator[T, Cardinality]{
		Add: func(c Cardinality, record T) (Cardinality, error) {
			c = c.started()
			c.sketch.Insert([]byte(record))
			return c, nil
		},
		Merge: func(a, b Cardinality) (Cardinality, error) {
			a = a.started()
			return a, a.sketch.Merge(b.sketch)
		},
		Zero: zero[Cardinality],
	}
}

func (c Cardinality) started() Cardinality {
	if c.sketch == nil {
		c.sketch = hyperloglog.New()
	}
	return c
}

// Estimate returns about how many different records there were.
func (c Cardinality) Estimate() uint64 {
	return c.started().sketch.Clone().Estimate() // Estimating changes a sketch, which other tasks may share.
}

// MarshalJSON gives the estimate, which a client reads as a uint64.
func (c Cardinality) MarshalJSON() ([]byte, error) { return json.Marshal(c.Estimate()) }

// MarshalBinary encodes the sketch.
func (c Cardinality) MarshalBinary() ([]byte, error) { return c.started().sketch.MarshalBinary() }

// UnmarshalBinary decodes a sketch.
func (c *Cardinality) UnmarshalBinary(data []byte) error {
	c.sketch = hyperloglog.New()
	return c.sketch.UnmarshalBinary(data)
}

// Distribution is the result of [Quantiles]. The zero value has seen nothing.
type Distribution struct{ sketch *ddsketch.DDSketch }

const quantileAccuracy = 0.01

// Quantiles summarises numbers with a DDSketch, whose quantiles are within 1% of
// the true values. NaN and infinity are bad records.
func Quantiles[N Number]() Aggregator[N, Distribution] {
	return Aggregator[N, Distribution]{
		Add: func(d Distribution, n N) (Distribution, error) {
			d = d.started()
			return d, batch.Mark(batch.ErrBadRecord, d.sketch.Add(float64(n)))
		},
		Merge: func(a, b Distribution) (Distribution, error) {
			a = a.started()
			return a, a.sketch.MergeWith(b.started().sketch)
		},
		Zero: zero[Distribution],
	}
}

func (d Distribution) started() Distribution {
	if d.sketch == nil {
		d.sketch, _ = ddsketch.NewDefaultDDSketch(quantileAccuracy) // Only an accuracy outside (0, 1) is refused.
	}
	return d
}

// snapshot returns a copy, since reading sorts a sketch, which other tasks may share.
func (d Distribution) snapshot() *ddsketch.DDSketch { return d.started().sketch.Copy() }

// Count returns how many numbers there were.
func (d Distribution) Count() int64 { return int64(d.started().sketch.GetCount()) }

// Quantile returns the value at a rank from 0 to 1: 0.5 is the median. It is NaN
// of no numbers, or of a rank out of range.
func (d Distribution) Quantile(q float64) float64 {
	value, err := d.snapshot().GetValueAtQuantile(q)
	if err != nil || math.IsNaN(q) {
		return math.NaN()
	}
	return value
}

// Summary is a [Distribution] as JSON has it. All is zero for no numbers.
type Summary struct {
	Count int64   `json:"count"`
	Min   float64 `json:"min"`
	P50   float64 `json:"p50"`
	P90   float64 `json:"p90"`
	P99   float64 `json:"p99"`
	Max   float64 `json:"max"`
}

// MarshalJSON gives a [Summary].
func (d Distribution) MarshalJSON() ([]byte, error) {
	if d.Count() == 0 {
		return json.Marshal(Summary{})
	}
	return json.Marshal(Summary{d.Count(), d.Quantile(0), d.Quantile(0.5), d.Quantile(0.9), d.Quantile(0.99), d.Quantile(1)})
}

// UnmarshalJSON fails, where encoding/json would leave the sketch empty.
func (*Distribution) UnmarshalJSON([]byte) error {
	return errors.New("JSON has only a summary of a distribution: read it as an ops.Summary")
}

// MarshalBinary encodes the sketch.
func (d Distribution) MarshalBinary() (data []byte, err error) {
	d.snapshot().Encode(&data, false)
	return data, nil
}

// UnmarshalBinary decodes a sketch.
func (d *Distribution) UnmarshalBinary(data []byte) (err error) {
	d.sketch, err = ddsketch.DecodeDDSketch(data, store.DefaultProvider, nil)
	return err
}
