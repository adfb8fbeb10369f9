// Package app makes a program of a topology: flags, a store, query servers, signals and progress.
//
//	func main() {
//		t := trident.New("wordcount")
//		lines := trident.From(t, "lines", app.Input())
//		...
//		app.Main(t)
//	}
//
// Results go to standard output, and progress and logs to standard error. The exit
// code is 0 for done, 1 for failed and 2 for wrong usage.
package app
