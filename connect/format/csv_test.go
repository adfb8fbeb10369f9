package format_test

import (
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/format"
	"github.com/tine/tine/trident/tridenttest"
)

type sale struct {
	UserName string
	Price    float64
}

func sales(t *testing.T, content string, options ...format.Option) *driver[sale] {
	return drive(t, format.CSV[sale](file.Lines(saved(t, content)), options...))
}

func TestCSVAsPeopleSaveItGivesTheSameRows(t *testing.T) {
	for name, text := range map[string]string{
		"clean":            "user_name,price\nZoë,1.5\nBo,1200\n",
		"semicolons":       "user_name;price\nZoë;1,5\nBo;1.200,00\n",
		"tabs":             "user_name\tprice\nZoë\t1.5\nBo\t1 200\n",
		"bars":             "user_name|price\nZoë|1.5\nBo|1200\n",
		"sep":              "sep=:\nuser_name:price\nZoë:1.5\nBo:1200\n",
		"all quoted":       "\"user_name\",\"price\"\n\"Zoë\",\"1,5\"\n\"Bo\",\"1,200.00\"\n",
		"spaces":           " User Name , PRICE\n Zoë , 1.5\n \"Bo\" ,\" 1200\"\n",
		"other order":      "price,UserName\n1.5,Zoë\n1200,Bo\n",
		"extra columns":    ",x,user-name,x,price\n0,\"a\nb\",Zoë,,1.5\n1,,Bo,5\" nail,1200\n",
		"unnamed columns":  "user_name,price,,\nZoë,1.5,,\nBo,1200\n",
		"empty rows":       "\n,\nuser_name,price\n,,,\nZoë,1.5\n \n\"\",\"\"\nBo,1200\n\n",
		"title":            "Sales, by \"user\nPrice;2026\n\nuser_name,price\nZoë,1.5\nBo,1200\n",
		"header of 2 rows": "\"user\nname\",price\nZoë,1.5\nBo,1200\n",
		"joined files":     "user_name,price\nZoë,1.5\n\ufeffUser Name,Price\nBo,1200\n",
	} {
		for encoding, encode := range encodings {
			t.Run(name+"/"+encoding, func(t *testing.T) {
				t.Parallel()
				for _, records := range []int{1, 100} {
					d := sales(t, encode(text))
					d.records = records
					d.expect([]sale{{"Zoë", 1.5}, {"Bo", 1200}})
				}
			})
		}
	}
}

func TestABadRowCostsOnlyItself(t *testing.T) {
	for row, cause := range map[string]string{
		"Al,1,5":       "it has 3 cells for 2 columns",
		"Al,1,":        "it has 3 cells for 2 columns",
		"Al":           "it has only 1 of 2 cells",
		"Al;1":         "it has only 1 of 2 cells",
		"Al,":          `column Price is "": a number is missing`,
		"Zo\xeb,1":     `column UserName is "Zo\xeb": it has bytes that are not UTF-8`,
		`"Al,1`:        "a quote is not closed",
		`Al,"1`:        "a quote is not closed",
		`"Big" Al,1`:   "a quote stands in the middle",
		`"a \"b\"",1`:  "a quote stands in the middle",
		"\"A\nl\",1,2": "it has 3 cells",

		strings.Repeat(",", 1<<15): "it has more than 16384 cells",
	} {
		for _, next := range []string{"Bo,2\n", "\"Bo\",2\n", "Bo,\"2\"\n"} {
			sales(t, "user_name,price\n\"A\n\"\"da\"\"\",1\n"+row+"\nCy,3\n"+next).
				expect([]sale{{"A\n\"da\"", 1}, {"Cy", 3}, {"Bo", 2}}, "in:4: "+cause)
		}
	}
}

func TestARowAboveTheHeaderIsNotDroppedAsATitle(t *testing.T) {
	sales(t, "Al,1\nuser_name,price\nBo,2\n").expect([]sale{{"Bo", 2}}, "in:1: it is above the header at line 2")
	sales(t, "Sales,,\nAl,1,\nuser_name,price,note\nBo,2,\n").expect([]sale{{"Bo", 2}}, "in:2: it is above the header at line 3")
	type price struct{ Price int }
	drive(t, format.CSV[price](file.Lines(saved(t, "Prices\n1\nprice\n2\n")))).expect([]price{{2}}, "in:2: it is above the header")
}

func TestBytesThatNoFieldTakesNeedNotBeUTF8(t *testing.T) {
	sales(t, "Ums\xe4tze\nuser_name,price,gr\xf6\xdfe\nBo,2,gro\xdf\n").expect([]sale{{"Bo", 2}})
}

func TestAFileThatCannotBeReadSaysWhy(t *testing.T) {
	for text, mention := range map[string]string{
		"Sales\nuser_name;cost\nAl;1\n":                  `the header at line 2, "user_name;cost", has no column "Price"`,
		"user_name,price,Price\nAl,1,2\n":                `the header at line 1 has the column "Price" more than once`,
		"Al,1\nBo,2\n":                                   `names the columns "UserName", "Price"; it begins "Al,1"`,
		"user_name,pr\xeece\n":                           "not UTF-8",
		"user_name,price,x\rAl,1,2\rBo,2,3\n":            "CR alone",
		"user_name,price\n\"A\nl\",1\nprice,user_name\n": "line 4 is a header with its columns in another order",

		strings.Repeat("title\n", 100) + "user_name,price\n": "no header in the first 100 lines",
		strings.Repeat("x", 300<<10) + "\nuser_name,price\n": "no header in the first 100 lines and 256 KiB",
	} {
		expectError(t, sales(t, text).catchUp(), batch.ErrInvalid, mention)
	}
}

func TestAFileWithNoRowsIsNoError(t *testing.T) {
	for _, text := range []string{"", "\ufeff", "\n,,\n", "user_name,price", "sep=;\n"} {
		sales(t, text).expect(nil)
	}
}

func TestARowThatMayBeAHeaderIsNotGuessedAt(t *testing.T) {
	type word struct{ Word string }
	words := func(content string, options ...format.Option) *driver[word] {
		return drive(t, format.CSV[word](file.Lines(saved(t, content)), options...))
	}
	words("word\nWord\na;b\n").expect([]word{{"a;b"}}, "in:2: it may be the header again")
	words("word\n", format.Columns("word")).expect([]word{{"word"}})
	reordered := words("word,n\na,1\nn,word\n2,b\n")
	expectError(t, reordered.catchUp(), batch.ErrInvalid, "line 3 is a header with its columns in another order")

	type entry struct{ Key, Value string }
	entries := format.CSV[entry](file.Lines(saved(t, "key,value,n\nkey,value,1\nKey,Value,N\na,b,2\n")))
	drive(t, entries).expect([]entry{{"a", "b"}}, "in:2: it reads as a row, and as a header")
}

func TestARowOfTotalsIsNotCounted(t *testing.T) {
	for _, row := range []string{",Total,3", "TOTAL:,,3", `"Grand total",,3`, "Subtotal,Bo,3", ",sum,3"} {
		d := sales(t, "id,user_name,price\n1,Total,1\n2,Totally,2\n"+row+"\n")
		d.expect([]sale{{"Total", 1}, {"Totally", 2}}, "in:4: it begins with")
	}
	const text = "user_name,price\nTotal,3\n"
	sales(t, text, format.NoTotals()).expect([]sale{{"Total", 3}})
	type user struct{ UserName string }
	drive(t, format.CSV[user](file.Lines(saved(t, text)))).expect([]user{{"Total"}})
	_, err := format.LoadCSV[sale](saved(t, text))
	expectError(t, err, batch.ErrBadRecord, "in:2", "format.NoTotals()")
}

func TestColumnsStandInForAHeader(t *testing.T) {
	options := []format.Option{format.Columns("price", "", "user name"), format.Separator(';')}
	sales(t, "1;x;\"A\nl\"\n2;y;Bo\n", options...).expect([]sale{{"A\nl", 1}, {"Bo", 2}})

	messages := tridenttest.NewFeed("price;;user_name", "1;x;\"A\nl\"", "", "2;y;Bo\r\n", "3;;Cy\n4;;Di", "user_name;;price", `5;;"Ed`)
	drive(t, format.CSV[sale](messages, options...)).expect([]sale{{"A\nl", 1}, {"Bo", 2}},
		"feed:5: it has several rows", "feed:6: it is a header with other columns", "feed:7: a quote is not closed")
}

func refusal[T any](t *testing.T, options ...format.Option) error {
	return drive(t, format.CSV[T](tridenttest.NewFeed[string](), options...)).catchUp()
}

func TestAWrongTypeOrOptionIsRefusedAtTheStart(t *testing.T) {
	for mention, err := range map[string]error{
		"name the columns of this source": refusal[sale](t),
		`lacks "Price"`:                   refusal[sale](t, format.Columns("user_name")),
		"has none of":                     refusal[sale](t, format.Columns("x")),
		"more than once":                  refusal[sale](t, format.Columns("user_name", "price", "price")),
		"format.Separator takes":          refusal[sale](t, format.Separator('"')),
		"format.Decimal takes":            refusal[sale](t, format.Decimal(';')),
		"format.Zone takes":               refusal[sale](t, format.Zone(nil)),
		"no struct":                       refusal[string](t),
		"exported fields":                 refusal[struct{ a int }](t),
		"the field A is a []int":          refusal[struct{ A []int }](t),
		"a column name of its own":        refusal[struct{ AB, Ab int }](t),
		`the csv option "omitempty"`: refusal[struct {
			A int `csv:"a,omitempty"`
		}](t),
	} {
		expectError(t, err, batch.ErrInvalid, mention)
	}
}

func BenchmarkCSV(b *testing.B) {
	type payment struct {
		User  string
		Cents int64
	}
	benchmark(b, format.CSV[payment](file.Lines(saved(b, "user,cents\n"+strings.Repeat("u01234567,4200\n", 100_000)))))
}
