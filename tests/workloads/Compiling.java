/** Runs javac with its arguments again and again, with a rest after each time. */
public class Compiling {
    public static void main(String[] arguments) throws InterruptedException {
        while (javax.tools.ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments) == 0) {
            Thread.sleep(500);
        }
    }
}
