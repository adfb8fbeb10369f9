<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>tine</groupId><artifactId>spark</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-sql_2.13</artifactId><version>4.1.0</version></dependency>
  </dependencies>
</project>
