/* Sorts with libc's qsort and a comparator in Java, as often as it is told. */
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandles;

public class Upcalls {
    static int compare(long first, long second) {
        return Long.compare(first, second);
    }

    public static void main(String[] arguments) throws Throwable {
        var linker = Linker.nativeLinker();
        var word = ValueLayout.JAVA_LONG;
        var comparison = FunctionDescriptor.of(ValueLayout.JAVA_INT, word, word);
        var method = MethodHandles.lookup().findStatic(Upcalls.class, "compare", comparison.toMethodType());
        MemorySegment comparator = linker.upcallStub(method, comparison, Arena.global());
        MemorySegment items = Arena.global().allocate(8000);
        var sort = linker.downcallHandle(linker.defaultLookup().find("qsort").get(),
            FunctionDescriptor.ofVoid(ValueLayout.ADDRESS, word, word, ValueLayout.ADDRESS));
        for (int i = Integer.parseInt(arguments[0]); i > 0; i--) sort.invokeExact(items, 1000L, 8L, comparator);
    }
}
